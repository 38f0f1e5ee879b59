//! `bench`.

use std::num::NonZeroUsize;

use clap::ValueEnum;
use decider::{Options, Tuning};
use decider_model::bench::{Benchmark, Measurement, Workload};
use decider_model::{DeviceInfo, DeviceKind, Format, ModelConfig};
use futures_lite::future::block_on;
use indicatif::DecimalBytes;
use serde::Serialize;

use super::ModelArgs;
use crate::error::Error;
use crate::progress::showing;
use crate::terminal;

#[derive(Clone, Copy, ValueEnum)]
enum Shape {
    /// The released 2B deciders.
    #[value(name = "qwen3.5-2b")]
    Qwen2B,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Measure random weights of this shape, made in memory, instead of a model.
    #[arg(long, value_enum, conflicts_with = "model")]
    shape: Option<Shape>,
    /// Any of short, five, posts, cached and memory, or a number of tokens, between commas
    /// [default: all that suit the device, with 512 and 2048 tokens].
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Timed runs of each [default: as many as fit ten seconds, at least 3; 1 on a software GPU].
    #[arg(long, value_name = "COUNT")]
    runs: Option<NonZeroUsize>,
    /// Print the figures as JSON.
    #[arg(long)]
    json: bool,
    /// Check and time every kernel, measure random weights, and print Markdown for a bug report.
    /// It takes a few minutes, and downloads nothing.
    #[arg(long, conflicts_with_all = ["model", "shape", "workload", "json"])]
    report: bool,
}

#[derive(Serialize)]
struct Report {
    model: String,
    quant: Format,
    device: DeviceInfo,
    workloads: Vec<Measurement>,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let mut options = Options::default();
    options.tuning = Tuning::Full;
    if args.report {
        let markdown = showing(args.model.quiet_loader(options)?, |loader| {
            block_on(loader.device_report(args.runs, |step| terminal::notice(step)))
        });
        return terminal::print(markdown?.trim_end());
    }
    let report = match args.shape {
        Some(Shape::Qwen2B) => {
            let quant = args.model.quant.map_or(Format::Q8, Format::from);
            let mut runner = showing(args.model.quiet_loader(options)?, |loader| {
                block_on(loader.synthetic(&ModelConfig::qwen3_5_2b()))
            })?;
            let device = runner.accelerator().info().clone();
            let workloads = measure(Benchmark::of_runner(&mut runner), &device, args)?;
            Report { model: "qwen3.5-2b (random weights)".to_owned(), quant, device, workloads }
        }
        None => {
            let mut model = args.model.load_with(options)?;
            let engine = model.engine();
            let device = engine.device().clone();
            let workloads = measure(Benchmark::of_engine(engine), &device, args)?;
            let quant = engine.manifest().quantization.format;
            Report { model: engine.name().to_owned(), quant, device, workloads }
        }
    };
    if args.json { terminal::print_json(&report) } else { terminal::print(&tables(&report)) }
}

fn measure(
    mut benchmark: Benchmark,
    device: &DeviceInfo,
    args: &Args,
) -> Result<Vec<Measurement>, Error> {
    let mut workloads = args.workload.clone();
    if workloads.is_empty() {
        workloads = benchmark.standard();
        if device.software {
            terminal::notice(
                "This GPU is emulated, so the long workloads run only if --workload names them.",
            );
        }
    }
    if workloads.contains(&Workload::Memory) && device.kind != DeviceKind::Gpu {
        return Err(Error::Usage("the memory workload needs --device gpu".to_owned()));
    }
    let one = |workload: Workload| {
        terminal::notice(format!("Measuring {workload}"));
        Ok(block_on(benchmark.measure(workload, args.runs))?)
    };
    workloads.into_iter().map(one).collect()
}

fn tables(report: &Report) -> String {
    let time = |ms: Option<f64>| ms.map_or("-".to_owned(), |ms| format!("{ms:.1}"));
    let bytes =
        |bytes: Option<u64>| bytes.map_or("-".to_owned(), |bytes| DecimalBytes(bytes).to_string());
    let figures = report.workloads.iter().map(|one| {
        vec![
            one.workload.clone(),
            one.runs.to_string(),
            time(one.median_ms),
            time(one.p95_ms),
            one.tokens_requested.to_string(),
            one.tokens_computed.to_string(),
            one.dispatches.to_string(),
            one.gpu_waits.to_string(),
            time(one.host_ms),
            bytes(one.peak_memory_bytes),
            bytes(one.gpu_memory_bytes),
        ]
    });
    let kernels = report.workloads.iter().flat_map(|one| {
        let total: f64 = one.kernels.iter().map(|kernel| kernel.ms).sum();
        one.kernels.iter().map(move |kernel| {
            vec![
                format!("{}: {}", one.workload, kernel.name),
                kernel.calls.to_string(),
                time(Some(kernel.ms)),
                format!("{:.1}%", 100.0 * kernel.ms / total.max(f64::MIN_POSITIVE)),
            ]
        })
    });
    let heads = [
        "workload",
        "runs",
        "median ms",
        "p95 ms",
        "requested",
        "computed",
        "dispatches",
        "waits",
        "host ms",
        "peak memory",
        "GPU memory",
    ];
    let Report { model, quant, device, .. } = report;
    let kernel = device.variant.map(|kernel| format!(", with the kernel {kernel}"));
    format!(
        "{model} at {quant} on {} [{}]{}\n\n{}\n\n{}",
        device.name,
        device.backend,
        kernel.unwrap_or_default(),
        terminal::table(&heads, figures),
        terminal::table(&["kernel", "calls", "ms", "share"], kernels)
    )
}

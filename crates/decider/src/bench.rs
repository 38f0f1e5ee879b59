//! Measuring a device with no download: a model of random weights, and the report for a bug.

use std::fmt::Write;
use std::num::NonZeroUsize;

use decider_kernels::Accelerator;
use decider_model::bench::{self, Benchmark, Measurement, Workload};
use decider_model::tuning::{Record, Shape, Verdict, cpu_rate, rate_text};
use decider_model::{DeviceChoice, DeviceInfo, Format, ModelConfig, Runner, Variant};

use crate::tuning::{following, pinned};
use crate::{Error, Loader, NoticeKind};

/// The operations of the short workload on the 2B model: 86 tokens at 2.75 GFLOP.
const SHORT_FLOPS: f64 = 86.0 * 2.75e9;
/// The report's model is made smaller until the short workload takes at most this many seconds.
const SHORT_SECONDS: f64 = 3.0;
/// A workload is left out of the report if one run would take more seconds than this.
const RUN_SECONDS: f64 = 8.0;

/// Everything that a device report says.
struct Findings {
    /// The GPU, or why there is none.
    gpu: Result<DeviceInfo, String>,
    browser: String,
    /// The variants that the GPU can run.
    variants: Vec<Variant>,
    /// The tuning results, one for each precision.
    records: Vec<Record>,
    /// A sentence on what the workloads ran on.
    subject: String,
    /// Each workload's name, with its figures or the reason why it has none.
    workloads: Vec<(String, Result<Measurement, String>)>,
}

impl Loader {
    /// Random weights of `config`'s sizes, on the device and with the variant that a load would
    /// choose. The loader's location is not used.
    pub async fn synthetic(&self, config: &ModelConfig) -> Result<Runner, Error> {
        let format = self.options.format.unwrap_or(Format::Q8);
        let choice = self.host.offered(self.options.device)?;
        let open = async || Accelerator::open(choice).await;
        let (mut device, record) = self.tuned(Shape::of(config, format), open).await?;
        let case_for_cpu = record.as_ref().and_then(Record::case_for_cpu);
        if let Some(reason) = case_for_cpu.filter(|_| choice == DeviceChoice::Auto) {
            self.events.notice(NoticeKind::Device, format!("Using the CPU: {reason}"));
            std::mem::replace(&mut device, Accelerator::cpu()).destroy();
        }
        let device = device.with_activations(self.options.engine.activations);
        Ok(bench::synthetic(config, format, device).await?)
    }

    /// Checks and times every variant of the matrix product, measures the standard workloads on
    /// random weights of the 2B model's shape, and returns Markdown for a bug report. It takes a few
    /// minutes, and names each step to `on_step`. What fails on the device is in the report.
    ///
    /// It takes any GPU adapter unless the options ask for the CPU, and both `q4` and `q8` unless
    /// they name a format. The loader's location is not used.
    pub async fn device_report(
        &self,
        runs: Option<NonZeroUsize>,
        on_step: impl Fn(&str),
    ) -> Result<String, Error> {
        let formats = self.options.format.map_or(vec![Format::Q4, Format::Q8], |one| vec![one]);
        let shape = |format| Shape::of(&ModelConfig::qwen3_5_2b(), format);
        let open = async || -> Result<_, Error> {
            self.host.offered(DeviceChoice::Gpu)?;
            Ok(Accelerator::open(DeviceChoice::Gpu).await?)
        };
        let first = match self.options.device {
            DeviceChoice::Cpu => Err("the CPU was asked for".to_owned()),
            DeviceChoice::Gpu => Ok(open().await?),
            DeviceChoice::Auto => open().await.map_err(|error| error.to_string()),
        };
        let mut found = Findings {
            gpu: first.as_ref().map(|gpu| gpu.info().clone()).map_err(String::clone),
            browser: self.host.runtime.browser(),
            variants: first.as_ref().map(Accelerator::variants).unwrap_or_default(),
            records: Vec::new(),
            subject: String::new(),
            workloads: Vec::new(),
        };
        let kernel = self.options.engine.kernel;
        let (device, rate) = match first {
            Ok(gpu) => {
                kernel.into_iter().try_fold(gpu, pinned)?.destroy();
                for &format in &formats {
                    on_step(&format!("Checking and timing every kernel at {format}"));
                    if let Ok(gpu) = open().await {
                        found.records.extend(self.tune_fully(gpu, shape(format)).await);
                    }
                }
                let record = found.records.first();
                let tuned = open().await.map(|gpu| record.into_iter().fold(gpu, following));
                let rate = |record: &Record| match kernel {
                    Some(kernel) => record.flops_of(kernel.name()),
                    None => record.flops(),
                };
                (
                    tuned.and_then(|gpu| kernel.into_iter().try_fold(gpu, pinned)),
                    record.and_then(rate),
                )
            }
            Err(_) => (Ok(Accelerator::cpu()), cpu_rate(shape(formats[0])).await),
        };
        let device = device.map(|device| device.with_activations(self.options.engine.activations));
        let measured = async { found.measure(device?, formats[0], rate, runs, &on_step).await };
        if let Err(error) = measured.await {
            found.subject = format!("The model could not be run: {error}.");
        }
        Ok(found.markdown())
    }
}

/// The largest cut of the 2B model that a device of `rate` FLOP/s runs within [`SHORT_SECONDS`],
/// and the report's name for it.
fn scaled(rate: f64) -> (ModelConfig, &'static str) {
    let (mut config, seconds) = (ModelConfig::qwen3_5_2b(), SHORT_FLOPS / rate);
    if seconds <= SHORT_SECONDS {
        return (config, "Random weights of the 2B model's shape");
    }
    config.layer_types.truncate(4);
    if seconds / 6.0 <= SHORT_SECONDS {
        return (config, "**Scaled down** to this device's rate: 4 of the 2B model's 24 layers");
    }
    (config.hidden_size, config.intermediate_size) = (256, 768);
    (config.num_attention_heads, config.num_key_value_heads) = (1, 1);
    let heads = &mut config.linear_attention;
    (heads.linear_num_key_heads, heads.linear_num_value_heads) = (2, 2);
    let name =
        "**Scaled down** to this device's rate: 4 of the 2B model's 24 layers, an eighth as wide";
    (config, name)
}

/// The cost of `workload`, as a rough multiple of the short workload's.
fn weight(workload: Workload) -> f64 {
    match workload {
        Workload::Five | Workload::Cached => 4.0,
        Workload::Tokens(count) => count as f64 / 86.0,
        Workload::Posts => 60.0,
        _ => 0.0,
    }
}

impl Findings {
    async fn measure(
        &mut self,
        device: Accelerator,
        format: Format,
        rate: Option<f64>,
        runs: Option<NonZeroUsize>,
        on_step: &impl Fn(&str),
    ) -> Result<(), Error> {
        let (config, name) = scaled(rate.unwrap_or(0.0));
        let on =
            device.info().variant.map_or("the CPU".to_owned(), |it| format!("the kernel `{it}`"));
        let rate = rate.map(|rate| format!(", whose products do {}", rate_text(rate)));
        self.subject = format!("{name}, at {format}, on {on}{}.", rate.unwrap_or_default());
        on_step("Making random weights");
        let mut runner = bench::synthetic(&config, format, device).await?;
        let mut benchmark = Benchmark::of_runner(&mut runner);
        let (suited, mut short_seconds) = (benchmark.standard(), 0.0);
        for workload in Workload::STANDARD.into_iter().filter(|&it| it != Workload::Memory) {
            let outcome = if suited.contains(&workload)
                && weight(workload) * short_seconds <= RUN_SECONDS
            {
                on_step(&format!("Measuring {workload}"));
                benchmark.measure(workload, runs).await.map_err(|error| format!("failed: {error}"))
            } else {
                Err("left out: too long here".to_owned())
            };
            if let (Workload::Short, Ok(short)) = (workload, &outcome) {
                short_seconds = short.median_ms.unwrap_or_default() / 1000.0;
            }
            let has_failed = outcome.as_ref().is_err_and(|why| why.starts_with("failed"));
            self.workloads.push((workload.to_string(), outcome));
            // A device that has failed cannot be trusted with another workload.
            if has_failed {
                break;
            }
        }
        Ok(())
    }

    fn markdown(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        let mut text = format!("## decider-wgpu {version}: device report\n\n{}", self.machine());
        if self.gpu.as_ref().is_ok_and(|gpu| gpu.software) {
            text +=
                "\nThis GPU is emulated on the processor. Its times say nothing about real ones.\n";
        }
        if !self.records.is_empty() {
            let _ = write!(text, "\n### Matrix product\n\n{}", self.products());
        }
        let _ = write!(text, "\n### Workloads\n\n{}\n{}", self.subject, self.times());
        text
    }

    fn machine(&self) -> String {
        let cpu = DeviceInfo::cpu();
        let platform = match self.browser.as_str() {
            "" => format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH),
            browser => browser.to_owned(),
        };
        let mut rows =
            vec![("Platform", platform), ("CPU", format!("{} [{}]", cpu.name, cpu.backend))];
        match &self.gpu {
            Ok(gpu) => {
                let f16 = if gpu.shader_f16 { ", f16" } else { "" };
                rows.push(("GPU", format!("{} [{}{f16}]", gpu.name, gpu.backend)));
                rows.extend(Some(("Driver", gpu.driver.clone())).filter(|row| !row.1.is_empty()));
                rows.push(("Shaders", Variant::shader_hash()));
            }
            Err(reason) => rows.push(("GPU", format!("none: {reason}"))),
        }
        table(["Part", "Found"], rows.into_iter().map(|(part, found)| vec![part.to_owned(), found]))
    }

    /// A row for each variant and one for the CPU, and a column for each precision.
    fn products(&self) -> String {
        let row = |name: &str, cell: &dyn Fn(&Record) -> String| {
            [name.to_owned()].into_iter().chain(self.records.iter().map(cell)).collect()
        };
        let of_variant = |variant: Variant| {
            row(&format!("`{variant}`"), &|record| match record.verdicts.get(variant.name()) {
                Some(Verdict::Right { flops })
                    if record.kernel.as_deref() == Some(variant.name()) =>
                {
                    format!("right, **{}, chosen**", teraflops(*flops))
                }
                Some(Verdict::Right { flops }) => format!("right, {}", teraflops(*flops)),
                Some(verdict) => verdict.to_string(),
                None if !self.variants.contains(&variant) => "not on this adapter".to_owned(),
                None => "not tried".to_owned(),
            })
        };
        let is_software = self.gpu.as_ref().is_ok_and(|gpu| gpu.software);
        let mut rows: Vec<Vec<String>> = Variant::all().into_iter().map(of_variant).collect();
        rows.push(row("CPU", &|record| record.cpu_flops.map(teraflops).unwrap_or_default()));
        rows.push(row("`auto` takes", &|record| {
            if is_software || record.case_for_cpu().is_some() { "CPU" } else { "GPU" }.to_owned()
        }));
        let heads = row("Kernel", &|record| record.conditions.shape.quant.to_string());
        format!(
            "Each kernel is checked against the CPU, and timed in TFLOP/s on as much of the 2B model's \
             MLP as the device does in a moment.\n\n{}",
            table(heads, rows)
        )
    }

    fn times(&self) -> String {
        let ms = |time: Option<f64>| time.map_or("-".to_owned(), |time| format!("{time:.1}"));
        let row = |(name, outcome): &(String, Result<Measurement, String>)| match outcome {
            Ok(one) => {
                let total: f64 = one.kernels.iter().map(|kernel| kernel.ms).sum();
                let shares = one.kernels.iter().take(3).map(|kernel| {
                    format!("{} {:.0} %", kernel.name, 100.0 * kernel.ms / total.max(1e-9))
                });
                vec![
                    name.clone(),
                    ms(one.median_ms),
                    ms(one.p95_ms),
                    one.runs.to_string(),
                    one.tokens_computed.to_string(),
                    ms(one.host_ms),
                    shares.collect::<Vec<_>>().join(", "),
                ]
            }
            Err(why) => vec![name.clone(), why.clone()],
        };
        let heads =
            ["Workload", "Median ms", "p95 ms", "Runs", "Tokens", "Host ms", "Most time in"];
        match self.workloads.as_slice() {
            [] => String::new(),
            workloads => format!("\n{}", table(heads, workloads.iter().map(row))),
        }
    }
}

/// `flops` in TFLOP/s, to three digits.
fn teraflops(flops: f64) -> String {
    let value = flops / 1e12;
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 8.0) as usize;
    format!("{value:.decimals$}")
}

/// A Markdown table. A cell may hold what a driver wrote, so it is kept to one line of plain text.
fn table(
    heads: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let heads: Vec<String> = heads.into_iter().map(|head| head.to_string()).collect();
    let (rule, columns) = (vec!["---".to_owned(); heads.len()], heads.len());
    let line = |mut cells: Vec<String>| {
        cells.resize(columns, String::new());
        let plain = |cell: &String| {
            let words = cell.split(|it: char| it.is_whitespace() || it.is_control());
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            words.join(" ").replace('|', "\\|").replace('<', "\\<")
        };
        format!("| {} |\n", cells.iter().map(plain).collect::<Vec<_>>().join(" | "))
    };
    [heads, rule].into_iter().chain(rows).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_shrinks_with_the_rate() {
        // The short workload is 236.5 GFLOP, so the steps are at 78.8 and 13.1 GFLOP/s.
        let sizes = [80e9, 78e9, 14e9, 13e9, 0.0].map(|rate| {
            let (config, name) = scaled(rate);
            assert_eq!(config.check(), Ok(()));
            (config.layer_types.len(), config.hidden_size, name.contains("Scaled down"))
        });
        let [whole, short, narrow] = [(24, 2048, false), (4, 2048, true), (4, 256, true)];
        assert_eq!(sizes, [whole, short, short, narrow, narrow]);
    }

    #[test]
    fn a_drivers_words_stay_in_their_cell() {
        let rows = [vec!["a |\n  b<c>\x1b".to_owned()]];
        assert_eq!(table(["x", "y"], rows), "| x | y |\n| --- | --- |\n| a \\| b\\<c> |  |\n");
        assert_eq!([4.5e12, 1.8e11, 1.234e9].map(teraflops), ["4.50", "0.180", "0.00123"]);
    }
}

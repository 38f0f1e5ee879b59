//! `devices`.

use decider::{DeviceInfo, Host, InstructionSet, TuningRecord};
use decider_model::tuning::{Conditions, rate_text};
use futures_lite::future::block_on;
use serde::Serialize;

use crate::error::Error;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    info: DeviceInfo,
    /// Whether `--device auto` takes it, for the shape of model that was last tuned.
    auto: bool,
    /// The stored kernel timings that are still valid for this device, the newest last.
    tuning: Vec<TuningRecord>,
}

pub fn run(args: &Args) -> Result<(), Error> {
    // With a misspelt `DECIDER_WGPU_ISA`, the list would name another instruction set than was
    // meant.
    InstructionSet::checked().map_err(|error| decider::Error::InvalidOption(error.to_string()))?;
    // A fault in any other environment variable only hides the stored timings.
    let stored = Host::native().map(|host| block_on(host.tunings())).unwrap_or_default();
    let tuning_of = |info: &DeviceInfo| -> Vec<_> {
        let holds =
            |it: &&TuningRecord| it.conditions == Conditions::of(info, "", it.conditions.shape);
        stored.iter().filter(holds).cloned().collect()
    };
    let automatic = block_on(DeviceInfo::automatic());
    let is_slower = tuning_of(&automatic).last().and_then(TuningRecord::case_for_cpu).is_some();
    let mut chosen = Some(if is_slower { DeviceInfo::cpu() } else { automatic });
    let all = block_on(DeviceInfo::gpus()).into_iter().chain([DeviceInfo::cpu()]);
    let list = |info| {
        let auto = chosen.take_if(|chosen| *chosen == info).is_some();
        Listed { auto, tuning: tuning_of(&info), info }
    };
    let listed: Vec<_> = all.map(list).collect();
    if args.json {
        return terminal::print_json(&listed);
    }
    let lines = |Listed { info, auto, tuning }: &Listed| {
        let traits =
            [(true, info.backend.as_str()), (info.software, "software"), (info.shader_f16, "f16")];
        let traits: Vec<_> =
            traits.into_iter().filter_map(|(holds, name)| holds.then_some(name)).collect();
        format!(
            "{}  {} [{}]{}{}",
            info.kind,
            info.name,
            traits.join(", "),
            if *auto { "  <- auto" } else { "" },
            tuning.iter().map(|record| format!("\n     {}", choice(record))).collect::<String>()
        )
    };
    terminal::print(&listed.iter().map(lines).collect::<Vec<_>>().join("\n"))
}

fn choice(record: &TuningRecord) -> String {
    let shape = record.conditions.shape;
    let gpu = match record.kernel.as_ref().zip(record.flops()) {
        Some((kernel, flops)) => format!("{}, {}", terminal::printable(kernel), rate_text(flops)),
        None => "no kernel has passed".to_owned(),
    };
    let cpu = record.cpu_flops.map(|flops| format!("; the CPU does {}", rate_text(flops)));
    format!(
        "{} x {} at {}: {gpu}{}{}",
        shape.hidden,
        shape.inner,
        shape.quant,
        cpu.unwrap_or_default(),
        if record.case_for_cpu().is_some() { "; auto takes the CPU" } else { "" }
    )
}

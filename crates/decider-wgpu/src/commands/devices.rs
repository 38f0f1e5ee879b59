//! `devices`.

use decider_model::DeviceInfo;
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
    /// Whether `--device auto` takes it.
    auto: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let automatic = block_on(DeviceInfo::automatic());
    let all = block_on(DeviceInfo::gpus()).into_iter().chain([DeviceInfo::cpu()]);
    let mut chosen = Some(automatic);
    let listed: Vec<_> = all
        .map(|info| Listed { auto: chosen.take_if(|chosen| *chosen == info).is_some(), info })
        .collect();
    if args.json {
        return terminal::print_json(&listed);
    }
    let line = |Listed { info, auto }: &Listed| {
        let traits =
            [(true, info.backend.as_str()), (info.software, "software"), (info.shader_f16, "f16")];
        let traits: Vec<_> =
            traits.into_iter().filter_map(|(holds, name)| holds.then_some(name)).collect();
        format!(
            "{}  {} [{}]{}",
            info.kind,
            info.name,
            traits.join(", "),
            if *auto { "  <- auto" } else { "" }
        )
    };
    terminal::print(&listed.iter().map(line).collect::<Vec<_>>().join("\n"))
}

//! The GPU's kernels for matrix products: `--kernel`, and the report that tries them all.

use decider_kernels::Accelerator;
use decider_model::{DeviceChoice, Variant};
use futures_lite::future::block_on;
use serde_json::json;

use crate::recorded::{self, Q8};
use crate::sandbox::{QWEN, Sandbox};

fn offered() -> Vec<Variant> {
    let variants = block_on(Accelerator::open(DeviceChoice::Gpu)).unwrap().variants();
    assert!(variants.len() > 1, "{variants:?}");
    variants
}

#[test]
fn each_kernel_gives_the_references_answers_when_pinned() {
    let (sandbox, mut cases) = (Sandbox::new(), recorded::cases(QWEN));
    cases.retain(|case| case.name.starts_with("plain/"));
    for kernel in offered().into_iter().map(Variant::name) {
        let server = sandbox.serve(&[QWEN, "--device", "gpu", "--kernel", kernel]);
        assert_eq!(server.get("/health").1["device_info"]["kernel"], kernel);
        recorded::replay(&cases, Q8, |body| server.post(body));
    }
    assert!(!sandbox.path("cache/models/tuning").exists());
}

#[test]
fn a_kernel_that_is_unknown_or_not_offered_is_refused_with_the_names() {
    let sandbox = Sandbox::new();
    let ask = |device, kernel| {
        let flags = ["--device", device, "--kernel", kernel, "-s", "late", "--noul", "Is it?"];
        sandbox.run(&[&["ask", QWEN], &flags[..]].concat())
    };
    let names = |variants: &[Variant]| Vec::from_iter(variants.iter().map(|it| it.name()));
    let (all, offered) = (Variant::all(), offered());
    ask("gpu", "fastest").failed(2, &names(&all));
    for missing in all.iter().filter(|variant| !offered.contains(variant)) {
        ask("gpu", missing.name()).failed(2, &[&["cannot run"], &names(&offered)[..]].concat());
    }
    ask("cpu", all[0].name()).succeeded();
}

#[test]
fn the_report_checks_every_kernel_and_devices_shows_its_choice() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&["bench", "--report", "--quant", "q4", "--runs", "1"]);
    let report = report.succeeded().stdout;
    for kernel in offered() {
        assert!(report.contains(&format!("| `{kernel}` | right, ")), "{report}");
    }
    let devices = sandbox.run(&["devices", "--json"]).json();
    assert_eq!(report.contains("**Scaled down**"), devices[0]["software"] == true, "{report}");
    let short = report.lines().find(|line| line.starts_with("| short |")).unwrap();
    assert!(short.contains("| 1 | 86 |"), "{report}");

    let chosen = devices[0]["tuning"][0]["kernel"].as_str().unwrap();
    assert!(report.contains(&format!("| `{chosen}` | right, **")), "{report}");
    assert!(report.contains(&format!("on the kernel `{chosen}`")), "{report}");
    let listed = sandbox.run(&["devices"]).stdout;
    assert!(listed.contains(&format!("2048 x 6144 at q4: {chosen}, ")), "{listed}");
    assert_eq!(sandbox.run(&["models", "list", "--json"]).json(), json!([]));
    sandbox.run(&["bench", QWEN, "--report"]).failed(2, &["cannot be used with"]);
}

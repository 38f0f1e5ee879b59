//! What `bench` counts. Its times are for people to judge.

use decider_kernels::Accelerator;
use decider_model::bench::{self, Benchmark, Measurement, Workload};
use decider_model::{DeviceChoice, Format, ModelConfig};
use futures_lite::future::block_on;
use serde_json::Value;

use crate::sandbox::{QWEN, Sandbox};

/// The 2B model's layers, very narrow: as many dispatches, and next to no arithmetic.
fn measure_narrow(device: DeviceChoice, workloads: &[Workload]) -> Vec<Measurement> {
    let mut config = ModelConfig::qwen3_5_2b();
    (config.hidden_size, config.intermediate_size, config.pointer_dim) = (32, 32, 16);
    (config.num_attention_heads, config.num_key_value_heads, config.head_dim, config.rotary_dim) =
        (1, 1, 32, 8);
    let heads = &mut config.linear_attention;
    (heads.linear_num_key_heads, heads.linear_num_value_heads) = (1, 1);
    (heads.linear_key_head_dim, heads.linear_value_head_dim) = (32, 32);
    let accelerator = block_on(Accelerator::open(device)).unwrap();
    let mut runner = block_on(bench::synthetic(&config, Format::Q4, accelerator)).unwrap();
    let mut benchmark = Benchmark::of_runner(&mut runner);
    workloads
        .iter()
        .map(|&workload| block_on(benchmark.measure(workload, 1.try_into().ok())).unwrap())
        .collect()
}

#[test]
fn shared_tokens_are_computed_once() {
    let measured =
        measure_narrow(DeviceChoice::Cpu, &[Workload::Short, Workload::Five, Workload::Cached]);
    let tokens: Vec<_> =
        measured.iter().map(|one| (one.tokens_requested, one.tokens_computed)).collect();
    // The reference counts 86 and 344, of which 21 are the state. Five questions share 20 tokens,
    // four the next, and two one more. The cached state has 9 + 40 · 12.
    let saved = 4 * 20 + 3 + 1;
    assert_eq!(tokens, [(86, 86), (344, 344 - saved), (489 + 323, 323 - saved)]);
}

#[test]
fn a_short_pass_is_one_wait_and_few_dispatches_whatever_the_questions() {
    for one in measure_narrow(DeviceChoice::Gpu, &[Workload::Short, Workload::Five]) {
        assert!(one.dispatches <= 220 && one.gpu_waits == 1, "{one:?}");
        assert_eq!(one.kernels.iter().map(|kernel| kernel.calls).sum::<u64>(), one.dispatches);
    }
}

#[test]
fn the_command_runs_what_suits_the_device_or_what_is_named() {
    let sandbox = Sandbox::new();
    let run = |flags: &[&str]| sandbox.run(&[&["bench", QWEN, "--runs", "2"], flags].concat());
    let names = |report: &Value| {
        report["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["workload"].clone())
            .collect::<Vec<_>>()
    };
    // The micro model's window has 768 tokens.
    let report = run(&["--device", "cpu", "--json"]).json();
    assert_eq!(names(&report), ["short", "five", "512", "posts", "cached"]);
    assert_eq!(
        (&report["workloads"][2]["tokens_computed"], &report["workloads"][2]["runs"]),
        (&512.into(), &2.into())
    );

    let table = run(&["--device", "gpu", "--workload", "9,memory"]).succeeded().stdout;
    assert!(table.contains("9: matmul") && table.contains("\nmemory "), "{table}");
    run(&["--device", "cpu", "--workload", "769"]).failed(2, &["context window"]);
    run(&["--device", "cpu", "--workload", "memory"]).failed(2, &["--device gpu"]);
    run(&["--workload", "long"]).failed(2, &["no workload"]);
}

//! What the CPU's answers may and may not depend on: its instructions, threads and activations.

use decider::InstructionSet;
use serde_json::Value;

use crate::recorded::{self, Q8};
use crate::sandbox::{QWEN, Sandbox};

const STATE: &str = "I was charged twice this month, and I need the money back before Friday.";

fn answers(sandbox: &Sandbox, more: &[&str]) -> Value {
    let ask =
        ["ask", "out", "--device", "cpu", "--json", "--state", STATE, "--noul", "Is it late?"];
    let questions = ["--choice", "Who?=billing,sales,legal", "--score", "Mood?=calm,sad,angry"];
    sandbox.run(&[&ask[..], &questions, more].concat()).json()["answers"].take()
}

fn cpu_listing(sandbox: &Sandbox) -> Value {
    let mut devices = sandbox.run(&["devices", "--json"]).json();
    devices.as_array_mut().unwrap().pop().unwrap()
}

#[test]
fn each_instruction_set_of_this_machine_is_named_and_gives_the_references_answers() {
    let mut cases = recorded::cases(QWEN);
    cases.retain(|case| case.name.starts_with("plain/"));
    for isa in InstructionSet::available() {
        let mut sandbox = Sandbox::new();
        sandbox.variables.push(("DECIDER_WGPU_ISA", isa.name().to_owned()));
        assert_eq!(cpu_listing(&sandbox)["backend"], isa.name());
        let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
        recorded::replay(&cases, Q8, |body| server.post(body));
    }
}

#[test]
fn a_cap_that_names_no_instruction_set_is_refused() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.push(("DECIDER_WGPU_ISA", "sse9".to_owned()));
    for outcome in [sandbox.ask(QWEN), sandbox.run(&["devices"])] {
        outcome.failed(2, &["DECIDER_WGPU_ISA", "sse9", "portable"]);
    }
}

#[test]
fn the_number_of_threads_changes_no_answer() {
    let [one, three] = [("1", "CPU, 1 thread"), ("3", "CPU, 3 threads")].map(|(threads, name)| {
        let mut sandbox = Sandbox::new();
        sandbox.variables.push(("RAYON_NUM_THREADS", threads.to_owned()));
        sandbox.convert(QWEN, "q4");
        assert_eq!(cpu_listing(&sandbox)["name"], name);
        answers(&sandbox, &[])
    });
    assert_eq!(one, three);
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_may_use_one_core_starts_one_thread() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let first = allowed.trim().split([',', '-']).next().unwrap();
    let mut command = std::process::Command::new("taskset");
    command.args(["-c", first, env!("CARGO_BIN_EXE_decider-wgpu"), "devices"]);
    let listed = command.env_remove("RAYON_NUM_THREADS").output().unwrap().stdout;
    assert!(String::from_utf8(listed).unwrap().contains("CPU, 1 thread "));
}

#[test]
fn only_q4_has_eight_bit_activations_and_it_has_them_by_default() {
    let multiplies_bytes = InstructionSet::detect().name() != "portable";
    for quant in ["f32", "q8", "q4"] {
        let sandbox = Sandbox::new();
        sandbox.convert(QWEN, quant);
        let [eight, sixteen] = ["8", "16"].map(|bits| answers(&sandbox, &["--activations", bits]));
        assert_eq!(answers(&sandbox, &[]), eight, "{quant}");
        assert_eq!(eight != sixteen, quant == "q4" && multiplies_bytes, "{quant}");
    }
}

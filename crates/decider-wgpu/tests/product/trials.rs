//! The process that tries the GPU's kernels, which these tests find in `/proc` and kill.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::recorded::{self, Q8};
use crate::sandbox::{LLAMA, Sandbox};

const ASK: [&str; 9] =
    ["ask", "out", "--device", "gpu", "-s", "late", "--noul", "Is it?", "--json"];
const TUNING: &str = "cache/models/tuning/tuning.json";
/// The least width of the micro model's MLP at which it is tuned.
const WIDTH: usize = 2752;

/// A sandbox whose folder `out` has the micro model, with zeros that widen its MLP to `WIDTH`.
fn with_wide_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.edit_json("llama-micro/base/config.json", |it| it["intermediate_size"] = json!(WIDTH));
    for file in ["base/model.safetensors", "decider/lora/adapter_model.safetensors"] {
        sandbox.edit_bytes(&format!("llama-micro/{file}"), |bytes| {
            let tensors = SafeTensors::deserialize(bytes).unwrap().tensors();
            let wide: Vec<_> = tensors.iter().map(|(name, it)| widened(name, it)).collect();
            let views = tensors.iter().zip(&wide).map(|((name, narrow), (shape, data))| {
                (name, TensorView::new(narrow.dtype(), shape.clone(), data).unwrap())
            });
            *bytes = safetensors::serialize(views, None).unwrap();
        });
    }
    sandbox.convert(LLAMA, "q8");
    sandbox
}

fn widened(name: &str, tensor: &TensorView) -> (Vec<usize>, Vec<u8>) {
    let (mut shape, data) = (tensor.shape().to_vec(), tensor.data());
    let axis = match (name.contains("down_proj"), name.contains(".mlp.")) {
        (true, _) if !name.contains("lora_B") => 1,
        (false, true) if !name.contains("lora_A") => 0,
        _ => return (shape, data.to_vec()),
    };
    let stretch = data.len() / shape[..axis].iter().product::<usize>();
    let zeros = vec![0; stretch / shape[axis] * WIDTH - stretch];
    shape[axis] = WIDTH;
    (shape, data.chunks(stretch).flat_map(|own| [own, &zeros].concat()).collect())
}

/// The state, the parent and the group of the process `id`, if it exists.
fn status(id: &str) -> Option<[String; 3]> {
    let line = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let fields = line.rsplit_once(") ")?.1.split(' ').take(3).map(str::to_owned);
    fields.collect::<Vec<_>>().try_into().ok()
}

fn entries(folder: &str) -> impl Iterator<Item = String> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let attempt = |_| {
        sleep(Duration::from_millis(2));
        find()
    };
    (0..60_000).find_map(attempt).expect("it did not happen in two minutes")
}

/// Starts a command, and returns it with the id of its child once that has begun a trial.
fn start_until_a_trial(sandbox: &Sandbox, arguments: &[&str]) -> (Child, String) {
    let mut command = sandbox.command(arguments);
    let mut parent = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let own = parent.id().to_string();
    let is_in_a_trial = |id: &String| {
        let name = |thread| fs::read_to_string(format!("/proc/{id}/task/{thread}/comm")).ok();
        status(id).is_some_and(|[_, parent, _]| parent == own)
            && entries(&format!("/proc/{id}/task")).filter_map(name).any(|it| it == "tuning\n")
    };
    let child = eventually(|| {
        assert_eq!(parent.try_wait().unwrap(), None, "no trial was seen");
        entries("/proc").find(is_in_a_trial)
    });
    (parent, child)
}

fn record(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(TUNING)).unwrap()["records"][0].take()
}

fn kernels_with(verdict: &str, record: &Value) -> Vec<String> {
    let all = record["verdicts"].as_object().unwrap().iter();
    all.filter(|(_, its)| its["verdict"] == verdict).map(|(name, _)| name.clone()).collect()
}

/// Runs a command whose trial is killed. Returns its output, and the kernel that is blamed.
fn survive(sandbox: &Sandbox, arguments: &[&str]) -> (Value, String) {
    let (parent, child) = start_until_a_trial(sandbox, arguments);
    let kill = format!("kill -KILL {child}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = parent.wait_with_output().unwrap();
    let notices = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{notices}");

    let record = record(sandbox);
    let [crashed] = &kernels_with("crashed", &record)[..] else { panic!("{record}") };
    assert!(record["trying"].is_null() && record["kernel"] != *crashed, "{record}");
    assert!(notices.contains(&format!("kernel {crashed}: its trial crashed")), "{notices}");
    (serde_json::from_slice(&output.stdout).unwrap(), crashed.clone())
}

#[test]
fn a_trial_that_is_killed_costs_no_answer() {
    let sandbox = with_wide_model();
    let (response, _) = survive(&sandbox, &ASK);
    let on_cpu = sandbox.ask(LLAMA).json();
    let errors = recorded::errors(&response["answers"], &on_cpu["answers"]);
    assert!(errors.len() == 1 && errors[0] <= Q8.max, "{response} {on_cpu}");
}

#[test]
fn the_contest_goes_on_after_a_trial_that_is_killed() {
    let sandbox = with_wide_model();
    let bench = ["bench", "out", "--device", "gpu", "--workload", "9", "--runs", "1", "--json"];
    let (report, crashed) = survive(&sandbox, &bench);
    let record = record(&sandbox);
    assert!(kernels_with("right", &record).len() >= 5, "{record}");
    assert!(report["device"]["kernel"] == record["kernel"] && record["kernel"] != crashed);
}

#[test]
fn a_command_that_is_interrupted_takes_its_trial_along_and_bans_no_kernel() {
    let sandbox = with_wide_model();
    let (mut parent, child) = start_until_a_trial(&sandbox, &ASK);
    // A terminal sends Ctrl-C to the parent's group, and the child must not take it for a crash.
    assert_eq!(status(&child).unwrap()[2], child);
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually(|| status(&child).is_none_or(|[state, ..]| state == "Z").then_some(()));

    sandbox.run(&ASK).succeeded();
    let record = record(&sandbox);
    assert!(kernels_with("crashed", &record).is_empty(), "{record}");
    assert_eq!(record["verdicts"]["rolled-f32"]["verdict"], "right", "{record}");
}

#[test]
fn the_process_for_trials_refuses_a_line_that_is_no_instruction() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["--serve-trials"]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = piped.spawn().unwrap();
    let mut input = process.stdin.take().unwrap();
    input.write_all(b"{\"trial\": 7}\n").unwrap();
    let output = process.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot serve trials"));
}

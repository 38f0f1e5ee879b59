//! A Hub that is busy, down for a while, or silent.

use std::net::TcpListener;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::hub::assert_answers;
use crate::hub_imitation::*;
use crate::sandbox::{Outcome, Sandbox};

/// Far more than any of these runs needs, and far less than the five minutes of default patience.
const DEADLINE: Duration = Duration::from_secs(60);

/// Like [`Sandbox::ask`], but a binary that is still waiting at the deadline is stopped.
fn ask_or_stop(sandbox: &Sandbox, model: &str) -> Outcome {
    let mut command = sandbox.command(&["ask", model, "--device", "cpu", "--json"]);
    command.args(["--state", "late", "--noul", "Is it?"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() && started.elapsed() < DEADLINE {
        thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

fn is_transfer(head: &str, file: &str) -> bool {
    head.starts_with("get /storage") && head.contains(file)
}

fn times_waiting_is_said(outcome: &Outcome) -> usize {
    outcome.stderr.lines().filter(|line| line.to_lowercase().contains("waiting")).count()
}

/// The first request that `is_limited` gets `status`, and the header that `retry_after` returns
/// with the time that it stands for. The same request must not come again before that time.
fn assert_waits(
    status: u16,
    is_limited: fn(&str) -> bool,
    retry_after: fn() -> (String, SystemTime),
) {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let repeats = Arc::new(Mutex::new(Vec::new()));
    let (mut limit, were_early) = (None::<(String, SystemTime)>, Arc::clone(&repeats));
    hub.lock().unwrap().script = Some(Box::new(move |head| {
        match &limit {
            None if is_limited(head) => {
                let (header, until) = retry_after();
                limit = Some((head.to_owned(), until));
                return Some(Fault::Status(status, format!("retry-after: {header}\r\n")));
            }
            Some((refused, until)) if refused.lines().next() == head.lines().next() => {
                were_early.lock().unwrap().push(SystemTime::now() < *until);
            }
            _ => {}
        }
        None
    }));
    let outcome = ask_or_stop(&sandbox, RELEASE).succeeded();
    assert_eq!(repeats.lock().unwrap().first(), Some(&false), "the retry came early");
    assert_eq!(times_waiting_is_said(&outcome), 1, "{outcome:?}");
}

#[test]
fn retry_after_in_seconds_is_waited_out_from_the_first_request_on() {
    assert_waits(429, |_| true, || ("2".to_owned(), SystemTime::now() + Duration::from_secs(2)));
}

#[test]
fn retry_after_as_a_date_is_waited_out_in_a_download() {
    let in_three_seconds = || {
        let date = httpdate::HttpDate::from(SystemTime::now() + Duration::from_secs(3));
        (date.to_string(), date.into())
    };
    assert_waits(503, |head| is_transfer(head, WEIGHTS), in_three_seconds);
}

#[test]
fn an_outage_is_ridden_out_with_growing_pauses_and_said_once() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let failures = Arc::new(Mutex::new(0));
    let (mut began, counted) = (None::<Instant>, Arc::clone(&failures));
    hub.lock().unwrap().script = Some(Box::new(move |head| match began {
        None if is_transfer(head, WEIGHTS) => {
            began = Some(Instant::now());
            Some(Fault::Cut(100_000))
        }
        Some(began) if began.elapsed() < Duration::from_secs(6) => {
            let mut count = counted.lock().unwrap();
            *count += 1;
            Some(if *count % 2 == 0 { Fault::HangUp } else { Fault::Status(502, String::new()) })
        }
        _ => None,
    }));
    let outcome = ask_or_stop(&sandbox, RELEASE).succeeded();
    assert_eq!(times_waiting_is_said(&outcome), 1, "{outcome:?}");
    let failures = *failures.lock().unwrap();
    assert!((2..20).contains(&failures), "{failures} tries in six seconds");
    assert_eq!(hub.lock().unwrap().count(&["get /storage", WEIGHTS, "range: bytes=100000-"]), 1);
    assert_answers(&sandbox, RELEASE);
}

#[test]
fn a_host_that_has_never_answered_is_not_waited_for() {
    let mut sandbox = Sandbox::new();
    let dead = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.variables = vec![("HF_ENDPOINT", format!("http://{}", dead.local_addr().unwrap()))];
    thread::spawn(move || dead.incoming().for_each(drop));
    ask_or_stop(&sandbox, RELEASE).failed(1, &["check the network"]);
}

/// Fails a load in the middle of `file`, and returns the transfers of the next load.
fn transfers_after_a_failure_in(file: &'static str) -> Vec<String> {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    sandbox.variables.push(("DECIDER_WGPU_PATIENCE", "1".to_owned()));
    let mut faults = std::iter::once(Fault::Cut(40_000))
        .chain(std::iter::repeat_with(|| Fault::Status(500, String::new())));
    hub.lock().unwrap().script =
        Some(Box::new(move |head| is_transfer(head, file).then(|| faults.next()).flatten()));
    ask_or_stop(&sandbox, RELEASE).failed(1, &["500", file]);

    *hub.lock().unwrap() = Hub::default();
    assert_answers(&sandbox, RELEASE);
    let requests = std::mem::take(&mut hub.lock().unwrap().requests);
    requests.into_iter().filter(|head| is_transfer(head, "")).collect()
}

#[test]
fn when_patience_ends_the_adapter_and_the_start_of_the_weights_are_kept() {
    let transfers = transfers_after_a_failure_in(WEIGHTS);
    let is_the_rest = |head: &String| head.contains(WEIGHTS) && head.contains("bytes=40000-");
    assert!(matches!(&transfers[..], [only] if is_the_rest(only)), "{transfers:#?}");
}

#[test]
fn when_patience_ends_the_start_of_the_adapter_is_kept() {
    let mut transfers = transfers_after_a_failure_in(ADAPTER);
    transfers.retain(|head| head.contains(ADAPTER));
    assert!(matches!(&transfers[..], [only] if only.contains("bytes=40000-")), "{transfers:#?}");
}

#[test]
fn a_cached_model_answers_though_the_hub_never_says_where_its_branch_is() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let model = format!("{RELEASE}@main");
    let before = sandbox.ask(&model).json();
    hub.lock().unwrap().script = Some(Box::new(|_| Some(Fault::Silence)));
    assert_eq!(ask_or_stop(&sandbox, &model).json()["answers"], before["answers"]);
}

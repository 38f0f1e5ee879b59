//! A device cannot be lost from outside the process, so this test drives the worker itself.

use std::path::Path;
use std::sync::mpsc;

use decider_convert::StagedFolder;
use decider_core::Request;
use decider_model::folder::LocalFolder;
use decider_model::{DeviceChoice, Format, Options};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::*;
use crate::models::{CheckpointSource, Conversion};
use crate::server::{Access, Settings};

#[test]
fn a_lost_device_is_replaced_and_the_request_is_answered() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/qwen-micro");
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("model");
    let mut staged = StagedFolder::create(&folder).unwrap();
    let source = CheckpointSource::find(fixture.join("decider").to_str().unwrap()).unwrap();
    source
        .convert(
            &Conversion { evidence: false, ..Conversion::new(Some(Format::F32), None).unwrap() },
            &mut staged,
        )
        .unwrap();
    staged.commit().unwrap();
    let mut load = || {
        let folder = LocalFolder::new(&folder);
        Ok(block_on(Engine::load(&folder, DeviceChoice::Gpu, Options::default(), &mut drop))?)
    };

    let mut engine: Engine = load().unwrap();
    engine.runner().accelerator().destroy();
    let access = Access { origins: Vec::new(), hosts: None, api_key: None };
    let settings = Settings { checkpoint: String::new(), caches: true, max_queue: 1, access };
    let (health, metrics) = (watch::Sender::new(Health::new(&engine, &settings)), Metrics::new());

    let recorded = std::fs::read_to_string(fixture.join("answers.jsonl")).unwrap();
    let case: Value = serde_json::from_str(recorded.lines().next().unwrap()).unwrap();
    let request = Request::from_json(case["body"].as_str().unwrap().as_bytes()).unwrap();
    let ((tickets, incoming), (reply, answered)) = (mpsc::channel(), oneshot::channel());
    tickets.send(Ticket::new(request.into(), reply, &metrics, Box::new(()))).ok().unwrap();
    drop(tickets);
    Worker { engine, reload: &mut load, health: &health, metrics: &metrics }.run(incoming).unwrap();

    let response = json!(block_on(answered).unwrap().unwrap()[0]);
    let noul = |holder: &Value| holder["answers"]["q0"]["noul"].as_f64().unwrap();
    assert!((noul(&response) - noul(&case)).abs() <= 0.0003);
    assert!(metrics.reloads.get() == 1 && health.borrow().status == Status::Ok);
}

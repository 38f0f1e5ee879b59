//! `formats/native-cache` is the cache that version 0.1.0 wrote when it was asked for the micro Llama
//! as `micro/decider` on a Hub, at [`RELEASE_COMMIT`]. Every later release must use it as it is.

use std::fs;

use crate::hub_imitation::{Mode, RELEASE_COMMIT, sandbox_with_hub};
use crate::ids::id_of;
use crate::recorded::{self, Q8};
use crate::sandbox::{LLAMA, Sandbox, copy};

const MODEL: &str = "micro/decider";

fn assert_answers_from_the_cache(sandbox: &Sandbox, model: &str) {
    fs::rename(sandbox.path("formats/native-cache"), sandbox.path("cache")).unwrap();
    let server = sandbox.serve(&[model, "--device", "cpu"]);
    recorded::replay(&recorded::cases(LLAMA), Q8, |body| server.post(body));
    assert_eq!(id_of(sandbox, model), "aed3851b04b751e1");
    let listed = sandbox.run(&["models", "list", "--json"]).json();
    assert_eq!((listed.as_array().unwrap().len(), listed[0]["source"].as_str()), (1, Some(MODEL)));
}

#[test]
fn it_answers_offline_and_without_the_hub_cache() {
    assert_answers_from_the_cache(&Sandbox::new(), &format!("{MODEL}@{RELEASE_COMMIT}"));
}

#[test]
fn it_answers_by_branch_with_no_download() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    copy(&sandbox.path(LLAMA), &sandbox.path("hub").join(MODEL));
    assert_answers_from_the_cache(&sandbox, MODEL);
    assert_eq!(hub.lock().unwrap().count(&["get /"]), 0);
}

//! `tune`, on answers small enough to work out by hand.

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

/// From the top, the rows to flag (+) and the others (−) go: + + + + − + − − + − − −.
const FLAGGED: [f64; 6] = [0.95, 0.9, 0.85, 0.8, 0.6, 0.3];
const OTHERS: [f64; 6] = [0.7, 0.5, 0.4, 0.2, 0.1, 0.05];

fn tune(flagged: &[f64], others: &[f64], flags: &[&str]) -> (Outcome, Value) {
    let sandbox = Sandbox::new();
    let row = |label: bool| {
        move |&p: &f64| {
            format!(
                "{}\n",
                json!({ "q": label, "answers": { "q": { "type": "noul", "noul": p } }, "model_id": "abc" })
            )
        }
    };
    sandbox.write(
        "saved.jsonl",
        flagged.iter().map(row(true)).chain(others.iter().map(row(false))).collect::<String>(),
    );
    sandbox.write("q.yaml", "q: Is it?");
    let outcome = sandbox.run(
        &[
            &["tune", "--questions", "q.yaml", "--input", "saved.jsonl", "--out", "policy.json"],
            flags,
        ]
        .concat(),
    );
    let policy = std::fs::read(sandbox.path("policy.json"))
        .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap());
    (outcome, policy)
}

#[test]
fn each_objective_cuts_where_it_should() {
    for (flags, act, note) in [
        // F1 is 10/12 below 0.6, against 8/10 below 0.8 and 12/15 below 0.3.
        (&[][..], 0.55, 0.25),
        (&["--act", "precision=0.9", "--note", "recall=0.8"], 0.75, 0.55),
        (&["--act", "precision=0.7", "--note", "recall=0.1"], 0.55, 0.55),
        (&["--act", "cost=10,1", "--note", "cost=1,10"], 0.75, 0.25),
        (&["--act", "q:recall=0.5", "--act", "f1"], 0.825, 0.25),
        // The probability of no: − − − + − − +, from 0.95 down to 0.4.
        (&["--option", "q=false", "--act", "precision=1", "--note", "recall=0.8"], 0.75, 0.45),
    ] {
        let (outcome, policy) = tune(&FLAGGED, &OTHERS, flags);
        assert!(outcome.succeeded().stderr.contains("few rows"));
        assert_eq!(
            [&policy["rules"][0]["act"], &policy["rules"][0]["note"]],
            [act, note],
            "{flags:?}"
        );
        assert_eq!((&policy["format_version"], &policy["model"]["id"]), (&json!(1), &json!("abc")));
        assert_eq!(
            policy["questions"],
            json!({ "q": { "type": "noul", "instructions": "Is it?" } })
        );
    }
}

#[test]
fn the_figures_are_those_of_rows_that_the_threshold_never_saw() {
    // On all rows, recall is 1 by construction. Held out, the row at 0.2 is under the others' cut.
    let (outcome, policy) = tune(&[0.9, 0.9, 0.9, 0.9, 0.2], &[0.1; 5], &["--act", "recall=1"]);
    assert_eq!(policy["rules"][0]["act"], 0.15);
    assert_eq!(policy["rules"][0]["tiers"][0]["held_out"]["recall"]["value"], 0.8);
    assert!(outcome.stderr.contains("recall is 0.80 on held-out rows, short of the target 1"));
}

#[test]
fn too_few_rows_and_a_target_out_of_reach_give_no_policy() {
    for (flagged, others, flags, words) in [
        (&FLAGGED[..4], &OTHERS, &[][..], "too few rows for a threshold: 4 with"),
        (
            &OTHERS,
            &FLAGGED,
            &["--act", "precision=0.9"],
            "cannot be met: the best precision on these rows is 0.50",
        ),
    ] {
        let (outcome, policy) = tune(flagged, others, flags);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(words) && policy.is_null(),
            "{outcome:?}"
        );
    }
    tune(&FLAGGED, &OTHERS, &["--act", "precision=90"]).0.failed(2, &["precision=0.9"]);
    tune(&FLAGGED, &OTHERS, &["--act", "other:f1"]).0.failed(2, &["not a question"]);
}

//! `mini`: its trained weights, which need no network, and the format of its checkpoint.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::recorded::{F32, Tolerance};
use crate::sandbox::{Sandbox, copy, fixtures};
use crate::server::Server;
use crate::verify::verify;

/// The checkpoint has eight bits itself, so at `q8` only the activations are rounded.
const Q8: Tolerance = Tolerance { max: 0.01, mean: 0.002 };
const MICRO: &str = "sentences-micro";

/// A request, with what the PyTorch twin answers.
#[derive(Deserialize)]
struct Case {
    name: String,
    request: String,
    input_tokens: u64,
    probabilities: Vec<Vec<f64>>,
    /// The answer to each question that is plain to a reader.
    expected: Vec<String>,
}

fn cases() -> Vec<Case> {
    let lines = std::fs::read_to_string(fixtures().join("mini/answers.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each option's name and probability.
fn options(answer: &Value) -> Vec<(String, f64)> {
    match (answer["noul"].as_f64(), answer["probabilities"].as_object()) {
        (Some(yes), _) => vec![("false".to_owned(), 1.0 - yes), ("true".to_owned(), yes)],
        (_, all) => {
            all.unwrap().iter().map(|(name, p)| (name.clone(), p.as_f64().unwrap())).collect()
        }
    }
}

fn replay(server: &Server, cases: &[Case], tolerance: Tolerance) {
    let mut errors = Vec::new();
    for Case { name, request, input_tokens, probabilities, .. } in cases {
        let (status, response) = server.post(request);
        assert_eq!(
            (status, &response["usage"]["input_tokens"]),
            (200, &json!(input_tokens)),
            "{name}"
        );
        let answers = response["answers"].as_object().unwrap();
        assert_eq!(answers.len(), probabilities.len());
        for (found, expected) in answers.values().map(options).zip(probabilities) {
            let gaps = found.iter().zip(expected).map(|((_, ours), theirs)| (ours - theirs).abs());
            let error = gaps.fold(0.0, f64::max);
            assert!(error <= tolerance.max, "{name}: {found:?}, and the twin has {expected:?}");
            errors.push(error);
        }
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    assert!(mean <= tolerance.mean, "the mean error is {mean}");
}

fn serve(sandbox: &Sandbox, flags: &[&str]) -> Server {
    sandbox.serve(&[&["mini", "--device", "cpu"], flags].concat())
}

fn ask(server: &Server, state: &str, question: &Value) -> (u16, Value) {
    server.post(&json!({ "state": state, "questions": { "q": question } }).to_string())
}

fn abusive() -> Value {
    json!({ "type": "noul", "instructions": "Is this message abusive?" })
}

#[test]
fn it_gives_the_twins_answers_with_no_hub() {
    let sandbox = Sandbox::new();
    for (quant, tolerance) in [("f32", F32), ("q8", Q8)] {
        let server = serve(&sandbox, &["--quant", quant]);
        replay(&server, &cases(), tolerance);
        // This time the options' means are remembered.
        replay(&server, &cases()[..4], tolerance);
    }
    assert_eq!(verify(&sandbox, "mini", "cpu"), (Some(0), json!([true, true, true, null])));
}

#[test]
fn it_gives_the_twins_answers_on_the_gpu() {
    let mut cases = cases();
    cases.retain(|case| ["routing", "five-stars", "empty", "structured"].contains(&&*case.name));
    let sandbox = Sandbox::new();
    replay(&sandbox.serve(&["mini", "--device", "gpu"]), &cases, Q8);
    assert_eq!(verify(&sandbox, MICRO, "gpu"), (Some(0), json!([true, true, true, null])));
}

#[test]
fn its_answers_make_sense() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let top = |answer: &Value| options(answer).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let is_wrong = |case: &&Case| {
        let (_, response) = server.post(&case.request);
        let found = response["answers"].as_object().unwrap().values().filter_map(top);
        found.zip(&case.expected).any(|((name, _), expected)| name != *expected)
    };
    let wrong: Vec<_> = cases().iter().filter(is_wrong).map(|case| case.name.clone()).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn scores_follow_their_levels() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let reviews = ["Dreadful. It broke at once.", "It is okay.", "Wonderful, I love it!"];
    for (levels, rises) in [
        ("1,2,3,4,5", true),
        ("5,4,3,2,1", false),
        ("1,2,3,4,5,6,7,8,9,10", true),
        ("unhappy,neutral,happy", true),
        ("happy,neutral,unhappy", false),
    ] {
        let criteria: Vec<_> = levels.split(',').collect();
        let question = json!({ "type": "score", "instructions": "How satisfied is the customer?", "criteria": criteria });
        // From 0 at the scale's bad end to 1 at its good one.
        let [bad, fair, good] = reviews.map(|review| {
            let score =
                ask(&server, review, &question).1["answers"]["q"]["score"].as_f64().unwrap();
            let share = score / (criteria.len() - 1) as f64;
            if rises { share } else { 1.0 - share }
        });
        assert!(bad < fair && fair < good, "{levels}: {bad}, {fair}, {good}");
        assert!(bad < 1.0 / 3.0 && good > 2.0 / 3.0, "{levels}: {bad}, {good}");
    }
}

#[test]
fn the_order_of_255_options_changes_no_probability() {
    let sandbox = Sandbox::new();
    let mut names: Vec<_> = (0..254).map(|number| format!("room {number}")).collect();
    names.push("lost luggage".to_owned());
    let answer = |names: &[String]| {
        let criteria: serde_json::Map<_, _> =
            names.iter().map(|n| (n.clone(), json!(null))).collect();
        let question = json!({ "type": "choice", "instructions": "Topic?", "criteria": criteria });
        // A new server each time, so that no option is remembered.
        ask(&serve(&sandbox, &[]), "The airline cannot find my suitcase.", &question).1["answers"]["q"].take()
    };
    let forwards = answer(&names);
    names.reverse();
    let backwards = answer(&names);
    assert_eq!(forwards["choice"], "lost luggage");
    for name in &names {
        assert_eq!(forwards["probabilities"][name], backwards["probabilities"][name], "{name}");
    }
}

#[test]
fn disguised_letters_get_the_plain_texts_answer() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let answer = |state| ask(&server, state, &abusive()).1["answers"]["q"]["noul"].as_f64();
    let plain = answer("you idiot").unwrap();
    for disguised in [
        "you id\u{200b}i\u{ad}o\u{2060}t\u{fe0f}",
        "you i\u{3164}di\u{e0041}ot",
        "ｙｏｕ　ｉｄｉｏｔ",
        "𝐲𝐨𝐮 𝗶𝗱𝗶𝗼𝘁",
        "ⓨⓞⓤ 𝒾𝒹𝒾ℴ𝓉",
        "YOU i\u{336}d\u{336}ìó\u{336}t",
        "you id10t",
        "you id!ot",
        "you i.d.i.o.t",
    ] {
        assert_eq!(answer(disguised), Some(plain), "{disguised}");
    }
    // Ordinary text keeps its words and marks, each of which is one token here.
    let tokens =
        |state| ask(&server, state, &abusive()).1["usage"]["input_tokens"].as_u64().unwrap();
    for (state, count) in [("it's a t-shirt", 7), ("wow!!great", 4), ("4th mp3", 2), ("[SEP]", 3)] {
        assert_eq!(tokens(state) - tokens(""), count, "{state}");
    }
}

#[test]
fn what_does_not_fit_is_reported_or_refused() {
    let sandbox = Sandbox::new();
    let [lenient, strict] = [&[][..], &["--strict-window"]]
        .map(|flags| sandbox.serve(&[&[MICRO, "--device", "cpu"], flags].concat()));
    // Every letter is a token of the micro model.
    let letters = |count: usize| "a ".repeat(count);
    let noul = |count| json!({ "type": "noul", "instructions": letters(count) });
    let choice = |count| json!({ "type": "choice", "instructions": "", "criteria": { letters(count): null } });
    let [state_cut, question_cut] =
        [json!({ "state": true, "questions": [] }), json!({ "state": false, "questions": ["q"] })];
    for (state, question, truncated) in [
        (letters(8192), noul(1), &Value::Null),
        (letters(8193), noul(1), &state_cut),
        (format!("a{}b", " ".repeat(1 << 22)), noul(1), &state_cut),
        (letters(200), noul(256), &Value::Null),
        (letters(1), noul(257), &question_cut),
        (letters(1), choice(128), &Value::Null),
        (letters(1), choice(129), &question_cut),
    ] {
        let (status, response) = ask(&lenient, &state, &question);
        assert_eq!((status, &response["truncated"]), (200, truncated));
        let status =
            truncated["state"].as_bool().map_or(200, |state| if state { 400 } else { 422 });
        assert_eq!(ask(&strict, &state, &question).0, status);
    }

    // 73 windows, for each of 60 questions of 257 tokens.
    let questions: serde_json::Map<_, _> = (0..60).map(|n| (n.to_string(), noul(256))).collect();
    let (status, refusal) =
        lenient.post(&json!({ "state": letters(8192), "questions": questions }).to_string());
    assert!(status == 422 && refusal.to_string().contains("73 windows"), "{refusal}");
}

#[test]
fn it_converts_to_a_folder_and_to_four_bits() {
    let sandbox = Sandbox::new();
    let notices =
        sandbox.run(&["convert", "mini", "--out", "four", "--quant", "q4"]).succeeded().stderr;
    assert!(notices.contains("mini is a BERT, which cannot be calibrated"), "{notices}");
    assert_eq!(verify(&sandbox, "four", "cpu"), (Some(0), json!([true, true, true, null])));
}

/// Earlier releases loaded a folder named `mini`, so such a folder still comes before the built-in
/// model.
#[test]
fn a_model_in_a_folder_named_mini_comes_first() {
    let sandbox = Sandbox::new();
    let base = || {
        let server = serve(&sandbox, &[]);
        server.get("/health").1["base_model"].take()
    };
    for file in ["mini/manifest.json", "mini/config.json"] {
        sandbox.write(file, r#"{ "name": "another program's" }"#);
    }
    assert_eq!(base(), "sentence-transformers/all-MiniLM-L6-v2");
    std::fs::remove_file(sandbox.path("mini/manifest.json")).unwrap();
    copy(&fixtures().join(MICRO), &sandbox.path("mini"));
    assert_eq!(base(), "micro/bert");
}

/// The list stands for the files in the cache's stamp, so it must follow every change to them.
#[test]
fn the_list_of_hashes_is_true_and_the_files_fit_35_megabytes() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../decider/mini");
    let list = std::fs::read_to_string(folder.join("MANIFEST.sha256")).unwrap();
    let sizes = list.lines().map(|line| {
        let (hash, file) = line.split_once("  ").unwrap();
        let bytes = std::fs::read(folder.join(file)).unwrap();
        assert_eq!(decider_model::folder::sha256(&bytes), hash, "{file}");
        bytes.len()
    });
    assert_eq!(list.lines().count(), 5);
    assert!(sizes.sum::<usize>() <= 35_000_000);
}

#[test]
fn a_faulty_checkpoint_is_refused_by_name() {
    let settings = "sentence_decider_config.json";
    for (file, key, value, message) in [
        (settings, "format_version", json!(2), "format_version = 2"),
        (settings, "max_length", json!(0), "max_length is 0"),
        (settings, "temperature_by_kind", json!({ "noul": 0 }), "a temperature is 0"),
        ("config.json", "model_type", json!("roberta"), "model_type"),
        ("config.json", "hidden_act", json!("relu"), "hidden_act"),
        ("config.json", "num_attention_heads", json!(0), "num_attention_heads"),
        ("config.json", "num_hidden_layers", json!(1), "encoder.layer.1"),
        ("config.json", "intermediate_size", json!(96), "intermediate.dense"),
        ("tokenizer.json", "post_processor", json!(null), "end each text with a special token"),
    ] {
        let sandbox = Sandbox::new();
        copy(&fixtures().join(MICRO), &sandbox.path("faulty"));
        std::fs::remove_file(sandbox.path("faulty/MANIFEST.sha256")).unwrap();
        sandbox.edit_json(&format!("faulty/{file}"), |json| json[key] = value.clone());
        sandbox.run(&["convert", "faulty", "--out", "out"]).failed(1, &[message]);
    }
}

//! Version 2 prompts on Gemma's real vocabulary, against the token ids that upstream publishes.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use decider_core::{
    Dialect, Image, Prompter, Question, Request, SoftTokenSettings, Template, Window, option_codes,
};
use serde_json::json;

use crate::prompts::{assert_keeps_its_end, huge_texts};
use crate::{sha256, soft_tokens};

/// Requests of `tests/fixtures/core/render_goldens.json` in strands-labs/strands-decider at
/// `20f355cc`, under `strands-chat`. With each are the lengths of its state's ids and its
/// questions', and the SHA-256 of those lists as one compact JSON array.
const PUBLISHED: [(&str, &[usize], &str); 3] = [
    (
        r#"{"state": "Help! My payouts have been failing for 3 days.", "questions": {"is_urgent":
            {"type": "noul", "instructions": "Does this convey urgency?"}, "department": {"type":
            "choice", "instructions": "Which team should handle this?", "criteria": {"billing":
            "payments, invoices, payouts", "technical": "bugs, outages, API errors", "sales":
            "pricing and upgrades"}}, "frustration": {"type": "score", "instructions":
            "How frustrated is the writer?", "criteria": ["Calm", "Frustrated",
            "Very angry"]}}}"#,
        &[25, 75, 74, 75],
        "22b4830fa2c51994d6a32b9275bb95087e3808cb7338355e64f03f163a7c7ca4",
    ),
    (
        r#"{"state": {"order": 1182, "items": ["lamp", "cable"], "status": "delivered late"},
            "questions": {"refund": {"type": "noul", "instructions": "The customer is owed a refund.",
            "criteria": {"true": "the order breaks the delivery promise",
            "false": null}}}}"#,
        &[55, 68],
        "0474ed7df6901b9871043e7ee24dcf00c47d5c2cf8998154540df5ac5c75e2c1",
    ),
    (
        r#"{"state": "", "questions": {"capital": {"type": "choice", "instructions":
            "What is the capital of Australia?", "criteria": {"Sydney": null, "Canberra": null,
            "Melbourne": null}}}}"#,
        &[12, 58],
        "e9380c52204bdfc97d4926f00dd2493d0d415a883327a45104c6f3a9eef2b0b9",
    ),
];

static TOKENIZER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/gemma-vocabulary");
    let made = Command::new("bash").arg(script).stderr(Stdio::inherit()).output().unwrap();
    assert!(made.status.success(), "{script} failed");
    std::fs::read(String::from_utf8(made.stdout).unwrap().trim()).unwrap()
});

static PROMPTER: LazyLock<Prompter> = LazyLock::new(|| {
    let dialect = Dialect::Codes { prompt: Template::Chat, final_logit_softcapping: 30.0 };
    let (boi_token_id, image_token_id, eoi_token_id) = (255_999, 258_880, 258_882);
    let images = SoftTokenSettings { boi_token_id, image_token_id, eoi_token_id, ..soft_tokens() };
    let prompter = Prompter::new(&TOKENIZER, None).unwrap().with_dialect(dialect).unwrap();
    prompter.with_soft_tokens(images).unwrap()
});

/// The state's ids, and then each question's.
fn ids(request: &Request) -> Vec<Vec<u32>> {
    let group = PROMPTER.prompt(request, &Window::new(8192)).unwrap().groups.remove(0);
    [group.state].into_iter().chain(group.questions.into_iter().map(|one| one.ids)).collect()
}

fn about(state: &str) -> Request {
    Request::new(state, [("q".to_owned(), Question::noul("Is it?"))])
}

#[test]
fn every_id_is_the_published_one() {
    assert_eq!(PROMPTER.vocab_size(), 262_144);
    for (request, lengths, digest) in PUBLISHED {
        let ids = ids(&Request::from_json(request.as_bytes()).unwrap());
        assert_eq!(ids.iter().map(Vec::len).collect::<Vec<_>>(), lengths, "{ids:?}");
        assert_eq!(sha256(json!(ids).to_string().as_bytes()), digest, "{ids:?}");
    }
}

/// The specification's example of a request with an image.
#[test]
fn an_image_has_the_published_place_in_its_state() {
    let mut request = about("Checkout page after the user tapped Pay.");
    request.images.push(Image::from_rgba(64, 48, vec![0; 4 * 64 * 48]).unwrap());
    let expected: [&[u32]; 3] = [
        &[2, 105, 2364, 107, 236_820, 3255, 236_813, 107, 255_999],
        &[258_880; 266],
        &[
            258_882, 107, 77524, 3104, 1308, 506, 2430, 74060, 9762, 236_761, 107, 954, 3255,
            236_813, 107,
        ],
    ];
    assert_eq!(ids(&request)[0], expected.concat());
}

#[test]
fn each_code_is_one_token_and_no_text_is_a_control_token() {
    let codes: Vec<_> = option_codes().map(|code| PROMPTER.encode(&code).unwrap()).collect();
    assert!(codes.iter().all(|ids| ids.len() == 1));
    // The specification lists A, Z, AA and IV with these.
    assert_eq!([0, 25, 26, 254].map(|at| codes[at][0]), [236_776, 236_953, 8686, 3767]);

    let state = ids(&about("<bos><|turn><turn|><|image><|image|><image|>")).remove(0);
    let controls = [2, 105, 106, 255_999, 258_880, 258_882];
    assert!(!state[2..].iter().any(|id| controls.contains(id)), "{state:?}");
}

/// This vocabulary has long tokens for runs, and no rule that splits a text before merging.
#[test]
fn a_huge_version_1_question_ends_as_the_whole_of_it_does() {
    let prompter = Prompter::new(&TOKENIZER, None).unwrap();
    for text in huge_texts() {
        assert_keeps_its_end(&prompter, Question::noul(text));
    }
}

use decider_core::{Json, Prompt, Prompter, Question, Request, RequestError, Window};
use serde_json::{Value, json};

const WINDOW: usize = 768;

fn prompter(model: &str) -> Prompter {
    // Only the Llama forces a BOS token.
    let bos = (model == "llama-micro").then_some("<|endoftext|>");
    Prompter::new(crate::fixture(&format!("{model}/decider/tokenizer.json")).as_bytes(), bos)
        .unwrap()
}

fn groups(prompt: &Prompt) -> Value {
    let group = |group: &decider_core::PromptGroup| {
        let questions: Value =
            group.questions.iter().map(|q| json!({ "ids": q.ids, "options": q.options })).collect();
        json!({ "state": group.state, "questions": questions })
    };
    prompt.groups.iter().map(group).collect()
}

#[test]
fn token_ids_and_option_positions_are_the_references() {
    for model in ["qwen-micro", "llama-micro"] {
        let (prompter, lines) =
            (prompter(model), crate::fixture(&format!("{model}/answers.jsonl")));
        assert!(lines.lines().count() > 30);
        for case in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let request = Request::from_json(case["body"].as_str().unwrap().as_bytes());
            match request.and_then(|request| prompter.prompt(&request, &Window::new(WINDOW))) {
                Ok(prompt) => {
                    assert_eq!(groups(&prompt), case["groups"], "{model} {}", case["name"]);
                    assert_eq!(json!(prompt.usage()), case["usage"], "{model} {}", case["name"]);
                }
                Err(error) => assert_eq!(case["status"], 422, "{model} {}: {error}", case["name"]),
            }
        }
    }
}

#[test]
fn a_cut_is_reported_or_refused() {
    let prompter = prompter("qwen-micro");
    let request =
        Request::new("the money ".repeat(200), [("q".to_owned(), Question::noul("Is it?"))]);
    let needed = prompter.prompt(&request, &Window::new(WINDOW)).unwrap().usage().input_tokens;

    assert_eq!(prompter.prompt(&request, &Window::new(needed)).unwrap().truncated, None);
    let mut window = Window::new(needed - 1);
    let cut = prompter.prompt(&request, &window).unwrap().truncated.unwrap();
    assert!(cut.state && cut.questions.is_empty());

    window.strict = true;
    let refusal = RequestError::WindowExceeded { tokens: needed, window: needed - 1 };
    assert_eq!(prompter.prompt(&request, &window), Err(refusal));
    window.max_length = needed;
    assert!(prompter.prompt(&request, &window).is_ok());
}

#[test]
fn a_cut_question_is_named() {
    let questions = [("long", "the money ".repeat(400)), ("short", "Is it?".to_owned())];
    let request =
        Request::new("s", questions.map(|(name, text)| (name.to_owned(), Question::noul(text))));
    let cut =
        prompter("qwen-micro").prompt(&request, &Window::new(WINDOW)).unwrap().truncated.unwrap();
    assert_eq!((cut.state, cut.questions), (false, vec!["long".to_owned()]));
}

#[test]
fn a_huge_state_begins_as_its_beginning_does() {
    let prompter = prompter("qwen-micro");
    let tokens = |state: Json, window| {
        let request = Request::new(state, [("q".to_owned(), Question::noul("Is it?"))]);
        prompter.prompt(&request, &Window::new(window)).unwrap().groups.remove(0).state
    };
    let nested = |count| {
        Json::parse(
            format!("{}{}0{}", "[".repeat(120), "0,".repeat(count), "]".repeat(120)).as_bytes(),
        )
        .unwrap()
    };
    let text = |count| Json::from("the mon\u{e9}y ".repeat(count));
    for (huge, short) in [(nested(1_000_000), nested(1)), (text(1_000_000), text(500))] {
        // The short one is read whole.
        let (cut, whole) = (tokens(huge, WINDOW), tokens(short, 1 << 20));
        assert!(cut.len() > 600 && whole.starts_with(&cut));
    }
}

#[test]
fn questions_of_too_much_text_are_refused() {
    let level = Json::parse(
        format!("{}{}0{}", "[".repeat(120), "0,".repeat(5000), "]".repeat(120)).as_bytes(),
    )
    .unwrap();
    let request = Request::new("s", [("q".to_owned(), Question::score("", vec![level; 2]))]);
    let error = prompter("qwen-micro").prompt(&request, &Window::new(WINDOW)).unwrap_err();
    assert_eq!(error.to_string(), "questions: their text is over the limit of 2097152 bytes");
}

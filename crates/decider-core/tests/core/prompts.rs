use decider_core::{
    Dialect, Image, Json, Prompt, Prompter, Question, Request, RequestError, Template, Window,
    option_codes,
};
use serde_json::{Value, json};

use crate::{fixture, image, image_settings, lines};

const WINDOW: usize = 768;

fn prompter(model: &str) -> Prompter {
    let bos = match model {
        "llama-micro" => Some("<|endoftext|>"),
        _ => model.starts_with("gemma").then_some("<bos>"),
    };
    let prompter =
        Prompter::new(&fixture(&format!("{model}/decider/tokenizer.json")), bos).unwrap();
    prompter.with_images((model == "vision-micro").then(|| image_settings(4096)))
}

fn codes(prompt: Template) -> Dialect {
    Dialect::Codes { prompt, final_logit_softcapping: 30.0 }
}

fn about(state: impl Into<Json>, question: Question) -> Request {
    Request::new(state, [("q".to_owned(), question)])
}

fn groups(prompt: &Prompt) -> Value {
    let group = |group: &decider_core::PromptGroup| {
        let questions: Value =
            group.questions.iter().map(|q| json!({ "ids": q.ids, "options": q.options })).collect();
        json!({ "state": group.state, "questions": questions })
    };
    prompt.groups.iter().map(group).collect()
}

pub fn replay(prompter: &Prompter, window: usize, cases: Vec<Value>, what: &str) {
    for case in cases {
        let request = Request::from_json(case["body"].as_str().unwrap().as_bytes());
        match request.and_then(|request| prompter.prompt(&request, &Window::new(window))) {
            Ok(prompt) => {
                assert_eq!(groups(&prompt), case["groups"], "{what} {}", case["name"]);
                assert_eq!(json!(prompt.usage()), case["usage"], "{what} {}", case["name"]);
            }
            Err(error) => assert_eq!(case["status"], 422, "{what} {}: {error}", case["name"]),
        }
    }
}

#[test]
fn token_ids_and_option_positions_are_the_references() {
    for (family, least) in
        [("qwen", 30), ("llama", 30), ("vision", 10), ("gemma", 4), ("gemma-moe", 4)]
    {
        let model = format!("{family}-micro");
        replay(&prompter(&model), WINDOW, lines(&format!("{model}/answers.jsonl"), least), &model);
    }
}

#[test]
fn version_2_token_ids_are_the_oracles() {
    for (template, file) in [(Template::Plain, "answers"), (Template::Chat, "answers-chat")] {
        let prompter = prompter("codes-micro").with_dialect(codes(template)).unwrap();
        replay(&prompter, 1024, lines(&format!("codes-micro/{file}.jsonl"), 20), file);
    }
    let config = &lines("codes-micro/decider/decision_config.json", 0)[0];
    assert_eq!(json!(option_codes().collect::<Vec<_>>()), config["codes"]);
}

#[test]
fn version_2_limits_hold_exactly() {
    let prompter = prompter("codes-micro").with_dialect(codes(Template::Chat)).unwrap();
    let ask = |request: &Request, window| prompter.prompt(request, &Window::new(window));
    for (extra, accepted) in [(0, true), (1, false)] {
        let nested = "[".repeat(100 + extra) + &"]".repeat(100 + extra);
        for content in [nested, format!("[-{}]", "9".repeat(4300 + extra))] {
            let content = Json::parse(content.as_bytes()).unwrap();
            for request in [
                about(content.clone(), Question::noul("")),
                about("", Question::noul(content.clone())),
                about("", Question::score("", [Json::Null, content])),
            ] {
                let code = ask(&request, 1 << 20).err().map(|error| error.code());
                assert_eq!(code, (!accepted).then_some("invalid_request"));
            }
        }
    }
    let request = about("the money", Question::noul("Is it?"));
    let tokens = ask(&request, WINDOW).unwrap().usage().input_tokens;
    assert!(ask(&request, tokens).is_ok());
    assert_eq!(
        ask(&request, tokens - 1),
        Err(RequestError::WindowExceeded { tokens, window: tokens - 1 })
    );
}

#[test]
fn version_2_refuses_a_tokenizer_that_would_match_controls_wrongly() {
    let refusal = |file: &[u8]| {
        let prompter = Prompter::new(file, None).unwrap().with_dialect(codes(Template::Plain));
        prompter.err().unwrap().to_string()
    };
    assert!(
        refusal(&fixture("qwen-micro/decider/tokenizer.json")).ends_with("<bos> must be token 2")
    );
    let mut file = lines("codes-micro/decider/tokenizer.json", 0).remove(0);
    file["added_tokens"][1]["special"] = false.into();
    assert!(refusal(file.to_string().as_bytes()).ends_with("\"<eos>\" is not special"));
}

#[test]
fn typed_placeholders_are_never_taken_for_an_image() {
    let (prompter, settings) = (prompter("vision-micro"), image_settings(4096));
    let places = |text: &str, images: &[&str]| {
        let mut request = about(text, Question::noul(text));
        request.images = images.iter().map(|name| image(name)).collect();
        let group = prompter.prompt(&request, &Window::new(WINDOW)).unwrap().groups.remove(0);
        for placed in &group.images {
            let own =
                &group.state[placed.start as usize - 1..][..placed.picture.tokens() as usize + 2];
            let pads = vec![settings.image_token_id; own.len() - 2];
            assert_eq!(
                own,
                [&[settings.vision_start_token_id], &pads[..], &[settings.vision_end_token_id]]
                    .concat()
            );
        }
        group.images
    };
    let typed = "<|vision_start|><|image_pad|><|vision_end|> <|image_pad|><|video_pad|>";
    for images in [&[][..], &["64x96.png", "20x14.png"]] {
        assert_eq!(places(typed, images).len(), images.len());
        assert_eq!(places(typed, images), places("plain", images));
    }
}

#[test]
fn text_is_cut_and_images_never_are() {
    let prompter = prompter("vision-micro");
    let mut request = about("the money ".repeat(100), Question::noul("Is it?"));
    request.images = vec![image("449x301.png")];
    let whole = prompter.prompt(&request, &Window::new(WINDOW)).unwrap().groups.remove(0);
    // 14 × 9 placeholders, and the token after them.
    let kept = whole.images[0].start as usize + 126 + 1;
    let needed = kept + whole.questions[0].ids.len();
    let cut = prompter.prompt(&request, &Window::new(needed)).unwrap();
    assert_eq!(cut.groups[0].state, whole.state[..kept]);
    assert!(cut.truncated.unwrap().state);
    assert_eq!(prompter.prompt(&request, &Window::new(needed - 1)).unwrap_err().path(), ["images"]);

    let error = prompter.with_images(None).prompt(&request, &Window::new(WINDOW)).unwrap_err();
    assert_eq!(error.to_string(), "images: this model reads text only");
}

/// The image has a sound header and no pixels, so any attempt to decode it is the request's error.
#[test]
fn every_other_refusal_comes_before_an_image_is_decoded() {
    let prompter = prompter("vision-micro");
    let header = Image::new(&fixture("images/449x301.png")[..64]).unwrap();
    let refusal = |last: Question, max_length, strict| {
        // The last question is in a second group.
        let questions = std::iter::repeat_n(Question::noul("Is it?"), 32).chain([last]);
        let mut request = Request::new("s", (0..).map(|at| format!("q{at}")).zip(questions));
        request.images = vec![header.clone()];
        let mut window = Window::new(max_length);
        window.strict = strict;
        prompter.prompt(&request, &window).unwrap_err().to_string()
    };
    let long = || Question::noul("the money ".repeat(400));
    let options = (0..255).map(|at| format!("the option with the number {at}"));
    for (message, reason) in [
        (refusal(long(), WINDOW, false), "images.0: the file cannot be decoded"),
        (refusal(long(), WINDOW, true), "exceeds the context window of 768 tokens"),
        // The question takes 300 tokens, and the image's placeholders alone are 14 × 9.
        (refusal(long(), 400, false), "and the questions leave 100"),
        (refusal(Question::choice("", options), WINDOW, false), "does not fit in the 576 tokens"),
        (refusal(Question::noul("x".repeat(2 << 20)), WINDOW, false), "their text is over"),
        (refusal(Question::noul(7_i64), WINDOW, false), "instructions: expected a string"),
    ] {
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn an_images_placeholders_are_its_pictures_tokens_however_it_is_turned() {
    let cases = [lines("images/decoded.jsonl", 50), lines("images/resized.jsonl", 20)].concat();
    // The reference gives no grid to an image that is too thin.
    let cases = cases.iter().filter(|case| case.get("grid") != Some(&Value::Null));
    let files = cases.map(|case| format!("images/{}", case["file"].as_str().unwrap()));
    let images: Vec<_> = files.map(|file| Image::new(fixture(&file)).unwrap()).collect();
    assert!(images.len() > 70);
    for settings in [4096, 65_536].map(image_settings) {
        let prompter = prompter("vision-micro").with_images(Some(settings));
        for image in &images {
            let mut request = about("s", Question::noul("Is it?"));
            request.images = vec![image.clone()];
            let group = prompter.prompt(&request, &Window::new(WINDOW)).unwrap().groups.remove(0);
            let placeholders = group.state.iter().filter(|&&id| id == settings.image_token_id);
            assert_eq!(placeholders.count(), group.images[0].picture.tokens() as usize);
        }
    }
}

#[test]
fn a_cut_is_reported_or_refused() {
    let prompter = prompter("qwen-micro");
    let request = about("the money ".repeat(200), Question::noul("Is it?"));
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
        let request = about(state, Question::noul("Is it?"));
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
    let request = about("s", Question::score("", vec![level; 2]));
    let error = prompter("qwen-micro").prompt(&request, &Window::new(WINDOW)).unwrap_err();
    assert_eq!(error.to_string(), "questions: their text is over the limit of 2097152 bytes");
}

/// Texts of about 100 kB. The tokens at the end of a run depend on where the run begins.
pub fn huge_texts() -> Vec<String> {
    let repeated = [
        "the mon\u{e9}y ",
        "x",
        "ee",
        "7",
        "!",
        "-=",
        "\u{1f600}",
        "\u{6ce8}\u{6587}",
        "a.",
        "\n ",
    ];
    let runs = repeated.into_iter().flat_map(|unit| {
        (0..3).map(move |extra| format!("Is it {} so?", unit.repeat(100_000 / unit.len() + extra)))
    });
    let numbers: Vec<_> = (0..20_000).map(|number| (number * 7919).to_string()).collect();
    runs.chain([numbers.join(" "), numbers.concat()]).collect()
}

/// Checks that `question` keeps the last tokens of its whole text, and that little more is encoded.
pub fn assert_keeps_its_end(prompter: &Prompter, question: Question) {
    let request = about("s", question);
    let tokens = |window| {
        prompter
            .prompt(&request, &Window::new(window))
            .unwrap()
            .groups
            .remove(0)
            .questions
            .remove(0)
    };
    let (cut, whole) = (tokens(WINDOW), tokens(1 << 20));
    let dropped = whole.ids.len() - WINDOW * 3 / 4;
    assert!(cut.ids == whole.ids[dropped..], "{:?} for {:?}", cut.ids, &whole.ids[dropped..]);
    assert_eq!(Vec::from_iter(cut.options.iter().map(|at| at + dropped)), whole.options);

    // A refusal counts the tokens that were encoded.
    let mut window = Window::new(WINDOW);
    window.strict = true;
    let Err(RequestError::WindowExceeded { tokens, .. }) = prompter.prompt(&request, &window)
    else {
        panic!("the question fits")
    };
    assert!((WINDOW..25_000).contains(&tokens), "{tokens} of {}", whole.ids.len());
}

#[test]
fn a_huge_question_option_or_description_ends_as_the_whole_of_it_does() {
    let texts = huge_texts();
    for prompter in ["qwen-micro", "llama-micro"].map(prompter) {
        for text in &texts {
            assert_keeps_its_end(&prompter, Question::noul(text.as_str()));
        }
        assert_keeps_its_end(&prompter, Question::choice("Which?", [&texts[0], "other"]));
        assert_keeps_its_end(&prompter, Question::score("How much?", [&texts[3], "high"]));

        let request = about("s", Question::choice("Which?", ["lost", &texts[0]]));
        let error = prompter.prompt(&request, &Window::new(WINDOW)).unwrap_err();
        assert!(matches!(error, RequestError::OptionCut { option, .. } if option == "lost"));
    }
}

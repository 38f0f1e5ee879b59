//! The ways that a request carries pictures.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use decider_core::limits::MAX_IMAGES;
use decider_core::{Image, Json, ManyStates, Part, Parts, Question, Request, RequestError};
use serde_json::{Value, json};

use crate::{fixture, image};

const FILES: [&str; 3] = ["rgb.png", "grey.jpg", "grey.gif"];

fn encoded(name: &str) -> String {
    BASE64_STANDARD.encode(fixture(&format!("images/{name}")))
}

fn asset(name: &str) -> Value {
    json!({ "type": "image", "data_base64": encoded(name) })
}

/// Reads a plain request with `fields` added, and with `parts` that are named after their files.
fn parse(mut fields: Value, parts: &[&str]) -> Result<Request, RequestError> {
    let plain = [("state", json!("s")), ("questions", json!({ "q": { "instructions": "i" } }))];
    for (key, value) in plain {
        fields.as_object_mut().unwrap().entry(key).or_insert(value);
    }
    let part = |name: &&str| (name.to_string(), fixture(&format!("images/{name}")).into());
    Request::from_parts(fields.to_string().as_bytes(), &parts.iter().map(part).collect::<Parts>())
}

#[test]
fn images_come_as_base64_data_uris_and_parts() {
    let bare = encoded(FILES[0]).replace('=', "");
    let uri = format!(" data:image/jpeg;base64,{}\n", encoded(FILES[1]));
    let request = parse(json!({ "images": [bare, uri, { "part": FILES[2] }] }), &FILES[2..]);
    assert_eq!(request.unwrap().images, FILES.map(image));
    for none in [Value::Null, json!([])] {
        assert_eq!(parse(json!({ "images": none, "assets": none }), &[]).unwrap().images, []);
    }
}

#[test]
fn a_named_part_is_a_file_or_pixels() {
    let pixels = |width| Part::Pixels { width, height: 1, rgba: [1, 2, 3, 4].into() };
    let file = Part::File(fixture("images/rgb.png").into());
    let parse = |parts: &[(&str, &Part)]| {
        let body = r#"{"state": "s", "questions": {"q": {"instructions": "i"}},
            "images": [{"part": "b"}, {"part": "a"}]}"#;
        let parts: HashMap<_, _> =
            parts.iter().map(|&(name, part)| (name.to_owned(), part.clone())).collect();
        Request::from_named_parts(body.as_bytes(), &parts).map_err(|error| error.to_string())
    };
    assert_eq!(
        parse(&[("a", &file), ("b", &pixels(1))]).unwrap().images,
        [Image::from_rgba(1, 1, [1, 2, 3, 4]).unwrap(), image("rgb.png")]
    );
    assert_eq!(
        parse(&[("a", &pixels(2)), ("b", &file)]).unwrap_err(),
        "images.1: expected 8 bytes for 2 × 1 RGBA pixels, found 4"
    );
    assert_eq!(
        parse(&["e", "d", "c", "b", "a"].map(|name| (name, &file))).unwrap_err(),
        r#"assets: the part "c" is named by neither images nor assets"#
    );
}

#[test]
fn assets_are_numbered_as_they_are_first_named() {
    let criteria = json!({ "a": "photo", "b": null });
    let fields = json!({
        "state": { "photo": ["see photo 2, photo 2 by a photographer"] },
        "questions": { "q": { "instructions": "Is photo older?", "criteria": criteria } },
        "images": [encoded(FILES[0])],
        "assets": { "photo": { "type": "image", "part": FILES[2] }, "photo 2": asset(FILES[1]) },
    });
    let request = parse(fields, &FILES[2..]).unwrap();
    assert_eq!(request.images, FILES.map(image));
    assert_eq!(
        json!(request.state),
        json!({ "photo": ["see [image 2], [image 2] by a photographer"] })
    );
    let criteria = [("a".to_owned(), "[image 3]".into()), ("b".to_owned(), Json::Null)].into();
    let instructions = "Is [image 3] older?".into();
    assert_eq!(request.questions["q"], Question::Choice { instructions, criteria });
}

#[test]
fn a_state_of_nothing_but_names_is_empty() {
    let assets = json!({ "<image:0>": asset(FILES[0]), "<image:1>": asset(FILES[1]) });
    for state in [json!("<image:1> <image:0>"), json!(["<image:1>", "<image:0>"])] {
        let request = parse(json!({ "state": state, "assets": assets }), &[]).unwrap();
        assert_eq!(
            (request.state, request.images),
            ("".into(), [FILES[1], FILES[0]].map(image).to_vec())
        );
    }
}

#[test]
fn faults_name_the_picture_and_the_cause() {
    let good = asset(FILES[0]);
    let faults = [
        (json!({ "images": "AAAA" }), "images: expected an array"),
        (json!({ "images": [good, "AAAA"] }), "images.1: it is not a PNG"),
        (json!({ "images": [""] }), "images.0: it is not a PNG"),
        (json!({ "images": ["AA AA"] }), "images.0: expected base64"),
        (json!({ "images": ["https://example.com/a.png"] }), "images.0: expected base64"),
        (json!({ "images": [7] }), "images.0: expected base64, or an object"),
        (json!({ "images": [{ "part": "a" }] }), "images.0: its part was not sent"),
        (json!({ "assets": [good] }), "assets: expected an object"),
        (json!({ "assets": { "absent": good } }), "assets.absent: it must be named"),
        (json!({ "assets": { "": good } }), "assets.: it must be named"),
        (json!({ "assets": { "s": { "type": "audio" } } }), "assets.s: its type must be"),
        (
            json!({ "assets": { "s": { "part": "a", "data_base64": "" } } }),
            "assets.s: expected base64, or",
        ),
    ];
    for (fields, start) in faults {
        let message = parse(fields, &[]).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
    let stray = parse(json!({}), &FILES[..1]).unwrap_err().to_string();
    assert_eq!(stray, r#"assets: the part "rgb.png" is named by neither images nor assets"#);
}

#[test]
fn the_count_of_pictures_holds_exactly() {
    for (count, accepted) in [(MAX_IMAGES, true), (MAX_IMAGES + 1, false)] {
        let images = vec![encoded(FILES[0]); count];
        assert_eq!(parse(json!({ "images": images }), &[]).is_ok(), accepted);
        let mixed = json!({ "images": images[1..], "assets": { "s": asset(FILES[1]) } });
        assert_eq!(parse(mixed, &[]).is_ok(), accepted);
        let mut built = parse(json!({}), &[]).unwrap();
        built.images = vec![image(FILES[0]); count];
        assert_eq!(built.validate().is_ok(), accepted);
    }
}

#[test]
fn many_states_take_no_pictures() {
    let body = |images: &[String]| json!({ "states": ["a", "b"], "questions": { "q": { "instructions": "i" } }, "images": images });
    let parse = |images| ManyStates::from_json(body(images).to_string().as_bytes());
    assert_eq!(parse(&[]).unwrap().count(), 2);
    assert_eq!(parse(&[encoded(FILES[0])]).unwrap_err().path(), ["images"]);
}

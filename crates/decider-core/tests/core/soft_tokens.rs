//! How Gemma 4 sizes images, and where a version 2 prompt puts them.

use decider_core::limits::MAX_IMAGE_SIDE;
use decider_core::{Dialect, Image, Prompter, SoftTokenSettings, Template};
use serde_json::json;

use crate::prompts::replay;
use crate::{fixture, lines, sha256, soft_tokens};

fn prompter(model: &str, prompt: Template) -> Prompter {
    let tokenizer = fixture(&format!("{model}/decider/tokenizer.json"));
    let dialect = Dialect::Codes { prompt, final_logit_softcapping: 30.0 };
    Prompter::new(&tokenizer, None).unwrap().with_dialect(dialect).unwrap()
}

#[test]
fn grids_are_those_of_transformers() {
    for case in lines("soft-tokens/grids.jsonl", 400) {
        let [width, height, rows, columns]: [usize; 4] = serde_json::from_value(case).unwrap();
        assert_eq!(soft_tokens().grid([height, width]), [rows, columns], "{width} × {height}");
        assert_eq!(soft_tokens().grid([width, height]), [columns, rows], "{height} × {width}");
    }
}

/// Widths, heights and counts from `tests/fixtures/core/image_soft_tokens.json` in
/// strands-labs/strands-decider at `131c1b68`. Many are of shapes where the last bit decides.
#[test]
fn counts_are_the_published_ones() {
    #[rustfmt::skip]
    let published = [
        (1, 1, 256), (1, 2, 253), (1, 32, 188), (1, 70, 280), (1, 100, 167), (1, 279, 279),
        (1, 281, 280), (1, 16_777_216, 280), (2, 35, 280), (2, 152, 145), (2, 559, 279),
        (3, 4, 266), (7, 10, 280), (9, 70, 276), (9, 280, 279), (11, 770, 278), (11, 3080, 279),
        (17, 1190, 139), (18, 315, 280), (22, 385, 276), (22, 1540, 278), (22, 6160, 279),
        (27, 840, 279), (4480, 576, 276), (4480, 1936, 275), (4480, 2704, 273), (4589, 2436, 264),
        (4846, 3113, 260), (5390, 77, 280), (6160, 22, 279), (7168, 90, 149), (7560, 768, 260),
        (13_439, 1, 280), (13_441, 1, 280), (36_864, 280, 192), (16_777_216, 1, 280),
    ];
    for (width, height, tokens) in published {
        let [rows, columns] = soft_tokens().grid([height, width]);
        assert_eq!(rows * columns, tokens, "{width} × {height}");
    }
}

#[test]
fn pixels_are_pillows_with_the_width_resized_first() {
    for case in lines("soft-tokens/pixels.jsonl", 3) {
        let image = Image::from_base64(case["file"].as_str().unwrap()).unwrap();
        let picture = soft_tokens().picture(&image).unwrap();
        let bitmap = picture.bitmap();
        let found = json!([[bitmap.width, bitmap.height], sha256(&bitmap.rgb)]);
        assert_eq!(found, json!([case["size"], case["sha256"]]), "{}", case["name"]);
    }
}

#[test]
fn a_side_has_a_limit() {
    let strip = |[width, height]: [usize; 2]| {
        let image = Image::from_rgba(width as u32, height as u32, vec![9; 4 * width * height]);
        soft_tokens().picture(&image.unwrap()).map(|picture| picture.grid())
    };
    assert_eq!(strip([MAX_IMAGE_SIDE, 1]), Ok([1, 280]));
    for size in [[MAX_IMAGE_SIDE + 1, 1], [1, MAX_IMAGE_SIDE + 1]] {
        assert!(strip(size).unwrap_err().to_string().contains("over 65536 pixels long"));
    }
}

#[test]
fn token_ids_are_the_oracles_in_both_templates() {
    for (model, template) in
        [("tower-micro", Template::Chat), ("tower-large-micro", Template::Plain)]
    {
        let prompter = prompter(model, template).with_soft_tokens(soft_tokens()).unwrap();
        replay(&prompter, 1024, lines(&format!("{model}/answers.jsonl"), 8), model);
    }
}

#[test]
fn the_tokenizer_must_have_the_image_tokens_at_their_ids() {
    let moved = SoftTokenSettings { eoi_token_id: 7, ..soft_tokens() };
    let error = prompter("tower-micro", Template::Chat).with_soft_tokens(moved).err().unwrap();
    assert!(error.to_string().contains("<image|> must be token 7"), "{error}");
}

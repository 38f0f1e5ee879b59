//! The sizes of Qwen3.5's tower, which are spread over two files.

use decider_core::limits::IMAGE_LONG_SIDE;
use decider_model::VisionConfig;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILE, malformed, refuse_others};
use crate::repository::parse_json;
use crate::{ConvertError, Repository};

const PREPROCESSOR: &str = "preprocessor_config.json";
/// Pillow's number for its bicubic filter.
pub(super) const BICUBIC: u8 = 3;

/// Reads the vision tower's sizes. Returns `None` if the base has no tower, or no
/// `preprocessor_config.json` to prepare images with.
pub(super) async fn read(
    base: &impl Repository,
    root: &Value,
) -> Result<Option<VisionConfig>, ConvertError> {
    let (tower, text) = (&root["vision_config"], &root["text_config"]);
    if !tower.is_object() {
        return Ok(None);
    }
    let Some(bytes) = base.read(PREPROCESSOR).await? else { return Ok(None) };
    let pictures: Value = parse_json(PREPROCESSOR, &bytes)?;
    let rope = &text["rope_parameters"];
    refuse_others(
        FILE,
        &[
            ("the tower's hidden_act", &tower["hidden_act"], json!("gelu_pytorch_tanh")),
            ("in_channels", &tower["in_channels"], json!(3)),
            ("out_hidden_size", &tower["out_hidden_size"], text["hidden_size"].clone()),
            ("deepstack_visual_indexes", &tower["deepstack_visual_indexes"], json!([])),
            ("mrope_interleaved", &rope["mrope_interleaved"], json!(true)),
        ],
    )?;
    let setting = |key: &'static str, implemented| (key, &pictures[key], implemented);
    refuse_others(
        PREPROCESSOR,
        &[
            setting("patch_size", tower["patch_size"].clone()),
            setting("temporal_patch_size", tower["temporal_patch_size"].clone()),
            setting("merge_size", tower["spatial_merge_size"].clone()),
            setting("resample", json!(BICUBIC)),
            setting("rescale_factor", json!(1.0 / 255.0)),
            setting("do_resize", json!(true)),
            setting("do_rescale", json!(true)),
            setting("do_normalize", json!(true)),
        ],
    )?;
    let pixels = |key: &str, edge: &str| pictures[key].as_u64().or(pictures["size"][edge].as_u64());
    // Pictures are shrunk beforehand, so the processor's own upper limit must never apply.
    let needed = 2 * IMAGE_LONG_SIDE.pow(2) as u64;
    if let Some(most) = pixels("max_pixels", "longest_edge").filter(|&most| most < needed) {
        return Err(ConvertError::unsupported(PREPROCESSOR, format!("a limit of {most} pixels")));
    }

    let mut sizes = tower.clone();
    sizes["min_pixels"] = json!(pixels("min_pixels", "shortest_edge"));
    sizes["mrope_section"] = rope["mrope_section"].clone();
    for key in ["image_mean", "image_std"] {
        sizes[key] = pictures[key].clone();
    }
    for key in ["vision_start_token_id", "image_token_id", "vision_end_token_id"] {
        sizes[key] = root[key].clone();
    }
    let missing = sizes
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, value)| value.is_null() && tower.get(key).is_none());
    if let Some((key, _)) = missing {
        return Err(malformed(format!("the tower needs {key}, from this file or {PREPROCESSOR}")));
    }
    VisionConfig::deserialize(sizes)
        .map(Some)
        .map_err(|error| malformed(format!("the tower: {error}")))
}

//! The sizes of Gemma 4's two kinds of tower. The defaults are those of transformers.

use decider_model::{Gemma4VisionConfig, VisionConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use super::vision::BICUBIC;
use super::{FILE, malformed, refuse_others};
use crate::repository::parse_json;
use crate::{ConvertError, Repository};

const PROCESSOR: &str = "processor_config.json";
/// Version 2's specification fixes the patch size, the pooling and the token budget of an image.
const PATCH_SIZE: usize = 16;
const POOLING_KERNEL_SIZE: usize = 3;
const MAX_SOFT_TOKENS: usize = 280;

#[derive(Deserialize)]
struct Tokens {
    boi_token_id: u32,
    image_token_id: u32,
    eoi_token_id: u32,
}

#[derive(Deserialize)]
struct Encoder {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    head_dim: usize,
    position_embedding_size: usize,
    #[serde(default)]
    use_clipped_linears: bool,
    #[serde(default)]
    standardize: bool,
}

#[derive(Deserialize)]
struct Embedder {
    mm_embed_dim: usize,
    mm_posemb_size: usize,
}

/// Reads the vision tower's sizes, for a checkpoint whose `inputs` list images.
pub(super) async fn read(
    base: &impl Repository,
    root: &Value,
) -> Result<VisionConfig, ConvertError> {
    let json = &root["vision_config"];
    if !json.is_object() {
        return Err(ConvertError::unsupported(FILE, "taking images without a vision_config"));
    }
    check_processor(base).await?;
    refuse_variants(json)?;
    let of_tower = |error| malformed(format!("the tower: {error}"));
    let tokens = Tokens::deserialize(root).map_err(of_tower)?;

    let (mut tower, mut own) = (VisionConfig::default(), Gemma4VisionConfig::default());
    (tower.patch_size, tower.spatial_merge_size) = (PATCH_SIZE, POOLING_KERNEL_SIZE);
    tower.vision_start_token_id = tokens.boi_token_id;
    tower.image_token_id = tokens.image_token_id;
    tower.vision_end_token_id = tokens.eoi_token_id;
    own.max_soft_tokens = MAX_SOFT_TOKENS;
    own.pad_token_id = Option::deserialize(&root["text_config"]["pad_token_id"])
        .map_err(of_tower)?
        .unwrap_or_default();
    own.rms_norm_eps = json["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32;
    own.unified = root["model_type"] == "gemma4_unified";
    if own.unified {
        let sizes = Embedder::deserialize(json).map_err(of_tower)?;
        tower.hidden_size = sizes.mm_embed_dim;
        tower.num_position_embeddings = sizes.mm_posemb_size;
        tower.image_std = [1.0; 3];
    } else {
        let sizes = Encoder::deserialize(json).map_err(of_tower)?;
        tower.depth = sizes.num_hidden_layers;
        tower.hidden_size = sizes.hidden_size;
        tower.intermediate_size = sizes.intermediate_size;
        tower.num_heads = sizes.num_attention_heads;
        tower.num_position_embeddings = sizes.position_embedding_size;
        // The processor leaves pixels between 0 and 1, and the encoder maps them to between −1 and
        // 1.
        (tower.image_mean, tower.image_std) = ([0.5; 3], [0.5; 3]);
        own.head_dim = sizes.head_dim;
        own.num_key_value_heads = sizes.num_key_value_heads;
        own.rope_theta = super::rope(json, "rope_theta").unwrap_or(100.0);
        own.use_clipped_linears = sizes.use_clipped_linears;
        own.standardize = sizes.standardize;
    }
    tower.gemma4 = Some(own);
    Ok(tower)
}

fn refuse_variants(tower: &Value) -> Result<(), ConvertError> {
    // The released files call the axial rotation "default", and transformers now calls it "axial".
    let rope = &tower["rope_parameters"]["rope_type"];
    let axial = if rope == "axial" { "axial" } else { "default" };
    refuse_others(
        FILE,
        &[
            ("the tower's patch_size", &tower["patch_size"], json!(PATCH_SIZE)),
            ("pooling_kernel_size", &tower["pooling_kernel_size"], json!(POOLING_KERNEL_SIZE)),
            ("the tower's activation", &tower["hidden_activation"], json!("gelu_pytorch_tanh")),
            ("the tower's attention_bias", &tower["attention_bias"], json!(false)),
            ("the tower's rope_type", rope, json!(axial)),
        ],
    )
}

/// The specification counts an image's tokens for one setting of the processor, and refuses others.
async fn check_processor(base: &impl Repository) -> Result<(), ConvertError> {
    let Some(bytes) = base.read(PROCESSOR).await? else {
        return Err(ConvertError::unsupported(FILE, format!("taking images without {PROCESSOR}")));
    };
    let root: Value = parse_json(PROCESSOR, &bytes)?;
    let images = root.get("image_processor").unwrap_or(&root);
    let setting = |key: &'static str, implemented| (key, &images[key], implemented);
    refuse_others(
        PROCESSOR,
        &[
            setting("patch_size", json!(PATCH_SIZE)),
            setting("pooling_kernel_size", json!(POOLING_KERNEL_SIZE)),
            setting("max_soft_tokens", json!(MAX_SOFT_TOKENS)),
            setting("image_seq_length", json!(MAX_SOFT_TOKENS)),
            ("image_seq_length", &root["image_seq_length"], json!(MAX_SOFT_TOKENS)),
            setting("resample", json!(BICUBIC)),
            setting("do_rescale", json!(true)),
            setting("rescale_factor", json!(1.0 / 255.0)),
            setting("do_normalize", json!(false)),
        ],
    )
}

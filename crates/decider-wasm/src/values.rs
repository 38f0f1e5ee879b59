//! The structured values that cross to and from JavaScript. The package's own types are checked
//! against the declarations that are generated from these.

use decider::{DeviceKind, Event, Format, NoticeKind, Phase};
use serde::{Deserialize, Serialize};
use tsify::Tsify;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const NAMES: &str = r#"
export type Format = "f32" | "q8" | "q4";
export type DeviceChoice = "auto" | "gpu" | "cpu";
export type DeviceKind = "gpu" | "cpu";
"#;

/// Which model, and how to get and run it.
#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The model's name, as the caller wrote it.
    pub name: String,
    /// The URL that `name` stands for, unless that is `mini`, `starter` or a Hub id.
    #[tsify(optional)]
    pub url: Option<String>,
    pub hub: String,
    #[tsify(optional)]
    pub token: Option<String>,
    #[tsify(optional)]
    pub quant: Option<Format>,
    pub device: decider::DeviceChoice,
    #[tsify(optional)]
    pub kernel: Option<String>,
    pub cache: Cache,
    pub strict_window: bool,
    pub vision: bool,
    /// The bits that the CPU rounds the inputs of a `q4` product to.
    #[tsify(type = "8 | 16")]
    pub activations: u8,
    /// How many seconds a download waits for a host that has stopped answering.
    #[tsify(optional)]
    pub patience: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Tsify)]
#[serde(rename_all = "lowercase")]
pub enum Cache {
    Use,
    Refresh,
    Off,
}

/// The starter's checkpoint or `mini`'s, as the package carries it.
#[derive(Deserialize, Tsify)]
pub struct Starter {
    pub id: String,
    pub files: Vec<StarterFile>,
}

#[derive(Deserialize, Tsify)]
#[serde(untagged)]
pub enum StarterFile {
    Text { name: String, text: String },
    Asset { name: String, url: String, size: u64, sha256: String },
}

/// A message to the page.
#[derive(Serialize, Tsify)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Report {
    Progress {
        progress: Progress,
    },
    Notice {
        notice: Notice,
    },
    /// Trials of the GPU's kernels begin or end.
    Tuning {
        running: bool,
    },
    /// The next step of a device report.
    Step {
        step: String,
    },
}

#[derive(Serialize, Tsify)]
pub struct Progress {
    #[tsify(type = r#""wait" | "download" | "convert" | "load""#)]
    phase: &'static str,
    loaded: u64,
    total: u64,
}

#[derive(Serialize, Tsify)]
pub struct Notice {
    #[tsify(
        type = r#""uncached" | "repaired" | "unverified" | "waiting" | "outdated" | "requantized""#
    )]
    code: &'static str,
    message: String,
}

impl Report {
    /// The message for `event`, or `None` for an event that a page is not told of.
    pub fn of(event: Event) -> Option<Self> {
        match event {
            Event::Progress { phase, done, total } => {
                let phase = match phase {
                    Phase::Wait => "wait",
                    Phase::Download => "download",
                    Phase::Convert => "convert",
                    Phase::Load => "load",
                    Phase::Tune => return Some(Self::Tuning { running: done < total }),
                    _ => return None,
                };
                Some(Self::Progress { progress: Progress { phase, loaded: done, total } })
            }
            Event::Notice { kind, message } => {
                let code = match kind {
                    NoticeKind::Uncached => "uncached",
                    NoticeKind::Repaired => "repaired",
                    NoticeKind::Unverified => "unverified",
                    NoticeKind::Waiting => "waiting",
                    NoticeKind::Outdated => "outdated",
                    NoticeKind::Requantized => "requantized",
                    _ => return None,
                };
                Some(Self::Notice { notice: Notice { code, message } })
            }
            _ => None,
        }
    }
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    model: ModelInfo,
    device: DeviceInfo,
    is_stored: bool,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    name: String,
    id: String,
    quant: Format,
    release_date: String,
    max_length: usize,
    vision: bool,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct DeviceInfo {
    kind: DeviceKind,
    name: String,
    software: bool,
    shader_f16: bool,
    #[tsify(optional)]
    gpu_rejected: Option<String>,
    #[tsify(optional)]
    kernel: Option<&'static str>,
    #[tsify(optional)]
    gpu_flops: Option<f64>,
    #[tsify(optional)]
    cpu_flops: Option<f64>,
    #[tsify(optional)]
    threads: Option<usize>,
    #[tsify(optional)]
    instruction_set: Option<String>,
}

impl From<decider::DeviceInfo> for DeviceInfo {
    fn from(own: decider::DeviceInfo) -> Self {
        let decider::DeviceInfo { kind, name, backend, software, shader_f16, variant, .. } = own;
        let is_cpu = kind == DeviceKind::Cpu;
        let kernel = variant.map(decider::Variant::name);
        Self {
            kind,
            name,
            software,
            shader_f16,
            gpu_rejected: None,
            kernel,
            gpu_flops: None,
            cpu_flops: None,
            threads: is_cpu.then(decider_kernels::host::threads),
            instruction_set: is_cpu.then_some(backend),
        }
    }
}

impl From<decider::Description> for Description {
    fn from(own: decider::Description) -> Self {
        let model = ModelInfo {
            name: own.name,
            id: own.id,
            quant: own.manifest.quantization.format,
            release_date: own.manifest.release_date(),
            max_length: own.max_length,
            vision: own.takes_images,
        };
        let device = DeviceInfo {
            gpu_rejected: own.gpu_rejected,
            gpu_flops: own.tuning.as_ref().and_then(|record| record.flops()),
            cpu_flops: own.tuning.and_then(|record| record.cpu_flops),
            ..own.device.into()
        };
        Self { model, device, is_stored: own.is_cached }
    }
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    name: String,
    quant: Format,
    bytes: u64,
    cached_bytes: u64,
    download_bytes: u64,
    cached: bool,
    fits_storage: bool,
    #[tsify(optional)]
    device: Option<DeviceInfo>,
    can_run: bool,
    #[tsify(optional)]
    reason: Option<String>,
}

impl From<decider::Inspection> for Inspection {
    fn from(own: decider::Inspection) -> Self {
        Self {
            name: own.name,
            quant: own.format,
            bytes: own.bytes,
            cached_bytes: own.cached_bytes,
            download_bytes: own.download_bytes,
            cached: own.is_cached,
            fits_storage: own.fits_storage,
            device: own.device.map(Into::into),
            can_run: own.obstacle.is_none(),
            reason: own.obstacle.map(|obstacle| obstacle.to_string()),
        }
    }
}

#[derive(Serialize, Tsify)]
pub struct CachedModel {
    key: String,
    source: String,
    #[tsify(optional)]
    quant: Option<Format>,
    bytes: u64,
    complete: bool,
}

impl From<decider::CachedModel> for CachedModel {
    fn from(own: decider::CachedModel) -> Self {
        let source = own.source.unwrap_or_else(|| "unknown".to_owned());
        Self {
            key: own.key,
            source,
            quant: own.format,
            bytes: own.bytes,
            complete: own.is_complete,
        }
    }
}

#[derive(Serialize, Tsify)]
pub struct TokenCount {
    input_tokens: usize,
    #[tsify(optional)]
    truncated: Option<Truncated>,
}

#[derive(Serialize, Tsify)]
pub struct Truncated {
    state: bool,
    questions: Vec<String>,
}

impl From<&decider::Prepared> for TokenCount {
    fn from(prepared: &decider::Prepared) -> Self {
        let cut = prepared.prompt().truncated.clone();
        let truncated = cut.map(|cut| Truncated { state: cut.state, questions: cut.questions });
        Self { input_tokens: prepared.tokens(), truncated }
    }
}

#[derive(Serialize, Tsify)]
#[tsify(missing_as_null)]
pub struct Verification {
    passed: bool,
    checks: Vec<Check>,
    accuracy: Option<Accuracy>,
}

#[derive(Serialize, Tsify)]
#[tsify(missing_as_null)]
pub struct Check {
    #[tsify(type = r#""files" | "device" | "replay" | "published" | "goldens""#)]
    name: &'static str,
    passed: Option<bool>,
    detail: String,
}

#[derive(Serialize, Tsify)]
pub struct Accuracy {
    questions: usize,
    mean_error: f64,
    largest_error: f64,
    changed: Vec<String>,
}

impl From<decider::Report> for Verification {
    fn from(own: decider::Report) -> Self {
        let checks = own.checks.into_iter();
        let checks =
            checks.map(|own| Check { name: own.name, passed: own.passed, detail: own.detail });
        let accuracy = own.accuracy.map(|own| Accuracy {
            questions: own.questions,
            mean_error: own.mean_error,
            largest_error: own.largest_error,
            changed: own.changed,
        });
        Self { passed: own.passed, checks: checks.collect(), accuracy }
    }
}

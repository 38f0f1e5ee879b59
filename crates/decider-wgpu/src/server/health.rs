//! What the server says about its model.

use decider::{Decider, DeviceInfo, DeviceKind, Format};
use serde::Serialize;
use serde_json::{Value, json};

use super::Settings;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Reloading,
}

/// The body of `GET /health`: the reference's keys, then three of our own.
#[derive(Clone, Serialize)]
pub struct Health {
    pub status: Status,
    model: String,
    checkpoint: String,
    base_model: String,
    num_slots: usize,
    max_length: usize,
    temperature: f64,
    device: DeviceKind,
    prefix_cache: bool,
    vision: bool,
    quant: Format,
    model_id: String,
    device_info: DeviceInfo,
    #[serde(skip)]
    release_date: String,
}

impl Health {
    pub fn new(decider: &Decider, settings: &Settings) -> Self {
        let model = decider.description();
        let manifest = model.manifest;
        Self {
            status: if decider.status().is_reloading { Status::Reloading } else { Status::Ok },
            model: model.name,
            checkpoint: settings.checkpoint.clone(),
            base_model: manifest.base.repository.clone(),
            num_slots: manifest.num_slots,
            max_length: model.max_length,
            temperature: manifest.calibration.temperature,
            device: model.device.kind,
            prefix_cache: settings.caches,
            vision: model.takes_images,
            quant: manifest.quantization.format,
            model_id: model.id,
            device_info: model.device,
            release_date: manifest.release_date(),
        }
    }

    /// The body of `GET /v1/models`.
    pub fn models(&self) -> Value {
        let description = format!("{} at {}, run by decider-wgpu", self.model, self.quant);
        json!({ "models": [{ "name": self.model, "description": description, "release_date": self.release_date }] })
    }
}

//! What the server says about its model.

use decider_model::{DeviceInfo, DeviceKind, Engine, Format};
use serde::Serialize;
use serde_json::{Value, json};

use super::Settings;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Reloading,
}

/// The reference's keys, then three of our own.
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
    pub fn new(engine: &Engine, settings: &Settings) -> Self {
        let manifest = engine.manifest();
        Self {
            status: Status::Ok,
            model: engine.name().to_owned(),
            checkpoint: settings.checkpoint.clone(),
            base_model: manifest.base.repository.clone(),
            num_slots: manifest.num_slots,
            max_length: engine.max_length(),
            temperature: manifest.calibration.temperature,
            device: engine.device().kind,
            prefix_cache: settings.caches,
            vision: engine.sees(),
            quant: manifest.quantization.format,
            model_id: manifest.id(),
            device_info: engine.device().clone(),
            release_date: manifest.release_date(),
        }
    }

    pub fn recover(&mut self, device: &DeviceInfo) {
        (self.status, self.device, self.device_info) = (Status::Ok, device.kind, device.clone());
    }

    /// The body of `GET /v1/models`.
    pub fn models(&self) -> Value {
        let description = format!("{} at {}, run by decider-wgpu", self.model, self.quant);
        json!({ "models": [{ "name": self.model, "description": description, "release_date": self.release_date }] })
    }
}

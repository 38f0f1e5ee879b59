//! Loading a model and asking it.

use bytes::Bytes;
use decider_core::{Parts, Request};
use decider_model::{LoadEvent, Options, Prepared};
use js_sys::Uint8Array;
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, option};
use crate::source::{Hosted, LoadHost};

#[wasm_bindgen(typescript_custom_section)]
const HOST: &str = r#"
export interface JobHost {
  proceed(): Promise<boolean>;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// Asked between passes whether to go on.
    #[wasm_bindgen(typescript_type = "JobHost")]
    pub type JobHost;
    #[wasm_bindgen(method, js_name = proceed)]
    async fn ask(this: &JobHost) -> JsValue;

    /// The files beside a request's JSON, by name.
    #[wasm_bindgen(extends = js_sys::Map, typescript_type = "ReadonlyMap<string, Uint8Array>")]
    pub type PartMap;
}

impl JobHost {
    async fn proceed(&self) -> bool {
        self.ask().await.is_truthy()
    }
}

fn request(body: &str, files: &PartMap) -> Result<Request, Failure> {
    let mut parts = Parts::new();
    files.for_each(&mut |file, name| {
        parts.insert(name.as_string().unwrap_or_default(), Uint8Array::from(file).to_vec().into());
    });
    Ok(Request::from_parts(body.as_bytes(), &parts)?)
}

/// The folder of an engine that has its manifest already.
fn folder(host: &LoadHost) -> Hosted<'_> {
    Hosted { manifest: Bytes::new(), host }
}

/// A loaded model. Make one call at a time.
#[wasm_bindgen]
pub struct Engine {
    pub(crate) inner: decider_model::Engine,
    offered: Vec<Prepared>,
}

#[wasm_bindgen]
impl Engine {
    /// Loads the folder that `manifest` describes.
    pub async fn load(
        manifest: String,
        host: LoadHost,
        device: String,
        strict_window: bool,
    ) -> Result<Engine, Failure> {
        let mut options = Options::default();
        options.strict_window = strict_window;
        let mut report = |event| {
            if let LoadEvent::GpuRejected(error) = event {
                host.gpu_rejected(&error.to_string());
            }
        };
        let source = Hosted { manifest: manifest.into(), host: &host };
        let inner =
            decider_model::Engine::load(&source, option("device", &device)?, options, &mut report);
        Ok(Self { inner: inner.await?, offered: Vec::new() })
    }

    /// The model and its device.
    pub fn describe(&self) -> String {
        let mut model = crate::model(self.inner.manifest());
        model["maxLength"] = json!(self.inner.max_length());
        json!({ "model": model, "device": crate::device(self.inner.device()) }).to_string()
    }

    /// The `input_tokens` and `truncated` that the response to `body` would have.
    #[wasm_bindgen(js_name = countTokens)]
    pub fn count_tokens(&self, body: &str, parts: &PartMap) -> Result<String, Failure> {
        let prompt = self.inner.prompt(&request(body, parts)?)?;
        let mut count = json!({ "input_tokens": prompt.usage().input_tokens });
        if let Some(truncated) = prompt.truncated {
            count["truncated"] = json!(truncated);
        }
        Ok(count.to_string())
    }

    /// The report of `decider-wgpu verify --json`.
    pub async fn verify(&mut self, host: JobHost, files: LoadHost) -> Result<String, Failure> {
        let report = self.inner.verify(&folder(&files), async || host.proceed().await).await?;
        Ok(json!(report).to_string())
    }

    /// Fails if a version 2 checkpoint does not give a sample of its own goldens.
    #[wasm_bindgen(js_name = verifySample)]
    pub async fn verify_sample(&mut self, host: JobHost, files: LoadHost) -> Result<(), Failure> {
        self.inner.verify_sample(&folder(&files), async || host.proceed().await).await?;
        Ok(())
    }

    /// Loads the vision tower, unless it is loaded.
    #[wasm_bindgen(js_name = loadVision)]
    pub async fn load_vision(&mut self, files: LoadHost) -> Result<(), Failure> {
        Ok(self.inner.load_vision(&folder(&files), &mut drop).await?)
    }

    /// Whether something that was offered has to wait for `loadVision`.
    #[wasm_bindgen(js_name = lacksVision)]
    pub fn lacks_vision(&self) -> bool {
        !self.inner.sees() && self.offered.iter().any(Prepared::has_images)
    }

    /// Forgets all that was offered.
    pub fn withdraw(&mut self) {
        self.offered.clear();
    }

    /// Adds a request to the next job, unless it should wait for one of its own.
    pub fn offer(&mut self, body: &str, parts: &PartMap) -> Result<bool, Failure> {
        let prepared = self.inner.prepare(request(body, parts)?)?;
        let taken = self.offered.is_empty()
            || self.inner.fits_one_pass(self.offered.iter().chain([&prepared]));
        self.offered.extend(taken.then_some(prepared));
        Ok(taken)
    }

    /// Answers what was offered. Returns, for each request, its response as `json` or a `failure`.
    pub async fn answer(&mut self, host: JobHost) -> Result<String, Failure> {
        #[derive(Serialize)]
        #[serde(rename_all = "lowercase")]
        enum Outcome {
            Json(String),
            Failure(Failure),
        }
        let offered = std::mem::take(&mut self.offered);
        let job = self.inner.start_prepared(&offered).finish_while(async || host.proceed().await);
        let outcomes = job.await?.into_iter().map(|response| {
            match response.map(|response| serde_json::to_string(&response)) {
                Ok(Ok(json)) => Outcome::Json(json),
                Ok(Err(error)) => Outcome::Failure(Failure::new("internal", error)),
                Err(error) => Outcome::Failure(error.into()),
            }
        });
        Ok(json!(outcomes.collect::<Vec<_>>()).to_string())
    }
}

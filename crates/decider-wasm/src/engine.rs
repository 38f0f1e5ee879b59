//! Loading a model and asking it.

use bytes::Bytes;
use decider_core::Request;
use decider_model::folder::{FileEntry, Source};
use decider_model::{Error, LoadEvent, Options, Prepared};
use js_sys::Uint8Array;
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, message, option};

#[wasm_bindgen(typescript_custom_section)]
const HOSTS: &str = r#"
export interface LoadHost {
  /** The file, verified; or nothing if every copy of it is damaged. */
  read(file: string, size: number, sha256: string): Promise<Uint8Array | undefined>;
  locate(file: string): string;
  gpuRejected(reason: string): void;
}
export interface JobHost {
  proceed(): Promise<boolean>;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// What loading needs from the worker.
    #[wasm_bindgen(typescript_type = "LoadHost")]
    pub type LoadHost;
    #[wasm_bindgen(method, catch)]
    async fn read(
        this: &LoadHost,
        file: &str,
        size: usize,
        sha256: &str,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn locate(this: &LoadHost, file: &str) -> String;
    #[wasm_bindgen(method, js_name = gpuRejected)]
    fn gpu_rejected(this: &LoadHost, reason: &str);

    /// Asked between passes whether to go on.
    #[wasm_bindgen(typescript_type = "JobHost")]
    pub type JobHost;
    #[wasm_bindgen(method)]
    async fn proceed(this: &JobHost) -> JsValue;
}

struct Hosted<'a> {
    manifest: Bytes,
    host: &'a LoadHost,
}

impl Source for Hosted<'_> {
    /// The manifest is the one file that is not listed.
    async fn read(&self, _: &str) -> Result<Bytes, Error> {
        Ok(self.manifest.clone())
    }

    /// The host's SHA-256 is native code, and several times faster than ours.
    async fn read_listed(&self, entry: &FileEntry) -> Result<Bytes, Error> {
        let file = self.host.locate(&entry.file);
        match self.host.read(&entry.file, entry.size, &entry.sha256).await {
            Err(error) => Err(Error::Unreadable { file, reason: message(&error) }),
            Ok(bytes) if bytes.is_undefined() => Err(Error::Damaged {
                file,
                reason: "its size or SHA-256 is not the one in the manifest".to_owned(),
            }),
            Ok(bytes) => Ok(Uint8Array::from(bytes).to_vec().into()),
        }
    }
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
        let model = crate::model(self.inner.manifest());
        json!({ "model": model, "device": crate::device(self.inner.device()) }).to_string()
    }

    /// The `input_tokens` and `truncated` that the response to `body` would have.
    #[wasm_bindgen(js_name = countTokens)]
    pub fn count_tokens(&self, body: &str) -> Result<String, Failure> {
        let prompt = self.inner.prompt(&Request::from_json(body.as_bytes())?)?;
        let mut count = json!({ "input_tokens": prompt.usage().input_tokens });
        if let Some(truncated) = prompt.truncated {
            count["truncated"] = json!(truncated);
        }
        Ok(count.to_string())
    }

    /// The report of `decider-wgpu verify --json`.
    pub async fn verify(&mut self, host: JobHost) -> Result<String, Failure> {
        let report = self.inner.verify(async || host.proceed().await.is_truthy()).await?;
        Ok(json!(report).to_string())
    }

    /// Adds a request to the next job, unless it should wait for one of its own.
    pub fn offer(&mut self, body: &str) -> Result<bool, Failure> {
        let prepared = self.inner.prepare(Request::from_json(body.as_bytes())?)?;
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
        let mut job = self.inner.start_prepared(&offered);
        while job.step().await? {
            if !job.is_done() && !host.proceed().await.is_truthy() {
                return Err(Error::Cancelled.into());
            }
        }
        let outcomes = job.finish().await?.into_iter().map(|response| {
            match response.map(|response| serde_json::to_string(&response)) {
                Ok(Ok(json)) => Outcome::Json(json),
                Ok(Err(error)) => Outcome::Failure(Failure::new("internal", error)),
                Err(error) => Outcome::Failure(error.into()),
            }
        });
        Ok(json!(outcomes.collect::<Vec<_>>()).to_string())
    }
}

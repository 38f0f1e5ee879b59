//! The engine behind the npm package's worker. Requests and responses cross as JSON text.

use bytes::Bytes;
use decider_core::Request;
use decider_model::folder::Source;
use decider_model::{DeviceChoice, Error, LoadEvent, Options};
use js_sys::Uint8Array;
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const HOSTS: &str = r#"
export interface LoadHost {
  locate(file: string): string;
  read(file: string): Promise<Uint8Array>;
  progress(loaded: number, total: number): void;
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
    #[wasm_bindgen(method)]
    fn locate(this: &LoadHost, file: &str) -> String;
    #[wasm_bindgen(method, catch)]
    async fn read(this: &LoadHost, file: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn progress(this: &LoadHost, loaded: f64, total: f64);
    #[wasm_bindgen(method, js_name = gpuRejected)]
    fn gpu_rejected(this: &LoadHost, reason: &str);

    /// Asked between passes whether to go on.
    #[wasm_bindgen(typescript_type = "JobHost")]
    pub type JobHost;
    #[wasm_bindgen(method)]
    async fn proceed(this: &JobHost) -> JsValue;

    /// Hands a panic to the worker, which could not otherwise settle the calls that wait.
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(error: &js_sys::Error);
}

#[wasm_bindgen(start)]
fn start() {
    unsafe extern "C" {
        fn __wasm_call_ctors();
    }
    // Unless the module calls this itself, the linker runs every static constructor again on each
    // exported call, which costs 11 ms a GPU dispatch.
    // SAFETY: the linker defines the function, and this is the first code to run.
    unsafe { __wasm_call_ctors() };
    std::panic::set_hook(Box::new(|panic| report_error(&js_sys::Error::new(&panic.to_string()))));
}

struct Fetched<'a>(&'a LoadHost);

impl Source for Fetched<'_> {
    async fn read(&self, name: &str) -> Result<Bytes, Error> {
        let bytes = self.0.read(name).await.map_err(|error| Error::Unreadable {
            file: self.0.locate(name),
            reason: js_sys::Error::from(error).message().into(),
        })?;
        Ok(Uint8Array::from(bytes).to_vec().into())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[serde(default)]
    device: DeviceChoice,
    #[serde(default)]
    strict_window: bool,
}

/// A loaded model. Make one call at a time.
#[wasm_bindgen]
pub struct Engine(decider_model::Engine);

#[wasm_bindgen]
impl Engine {
    /// Loads the folder behind `host`. `settings` is JSON.
    pub async fn load(host: LoadHost, settings: String) -> Result<Engine, JsValue> {
        let settings: Settings = serde_json::from_str(&settings)
            .map_err(|error| failure("invalid_option", &error.to_string(), &[]))?;
        let mut options = Options::default();
        options.strict_window = settings.strict_window;
        let mut report = |event| match event {
            LoadEvent::Read { loaded, total } => host.progress(loaded as f64, total as f64),
            LoadEvent::GpuRejected(error) => host.gpu_rejected(&error.to_string()),
            _ => {}
        };
        let loaded =
            decider_model::Engine::load(&Fetched(&host), settings.device, options, &mut report)
                .await;
        loaded.map(Self).map_err(thrown)
    }

    /// The model and its device, as JSON.
    pub fn describe(&self) -> String {
        let (manifest, device) = (self.0.manifest(), self.0.device());
        json!({
            "model": {
                "name": self.0.name(),
                "quant": manifest.quantization.format,
                "maxLength": manifest.max_length,
            },
            "device": {
                "kind": device.kind,
                "name": device.name,
                "software": device.software,
                "shaderF16": device.shader_f16,
            },
        })
        .to_string()
    }

    /// Answers a request in the wire format.
    #[wasm_bindgen(js_name = systemOne)]
    pub async fn system_one(&mut self, body: String, host: JobHost) -> Result<String, JsValue> {
        let requests = [Request::from_json(body.as_bytes()).map_err(|error| thrown(error.into()))?];
        let mut job = self.0.start(&requests);
        while job.step().await.map_err(thrown)? {
            if !job.is_done() && !host.proceed().await.is_truthy() {
                return Err(thrown(Error::Cancelled));
            }
        }
        let response = job.finish().await.and_then(|mut all| all.remove(0)).map_err(thrown)?;
        serde_json::to_string(&response)
            .map_err(|error| failure("internal", &error.to_string(), &[]))
    }
}

fn thrown(error: Error) -> JsValue {
    let path = if let Error::Request(error) = &error { error.path() } else { Vec::new() };
    failure(error.code(), &error.to_string(), &path)
}

/// A plain object, which can be posted from the worker as it is.
fn failure(code: &str, message: &str, path: &[String]) -> JsValue {
    let text = json!({ "code": code, "message": message, "path": path }).to_string();
    js_sys::JSON::parse(&text).unwrap_or_else(|error| error)
}

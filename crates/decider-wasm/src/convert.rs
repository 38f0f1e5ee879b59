//! Converting a checkpoint from repositories that the worker reads.

use decider_convert::{Checkpoint, ConvertError, Options, Progress, Repository, Sink, hub};
use decider_model::folder::{FileEntry, MANIFEST, Origin};
use js_sys::Uint8Array;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, message, option};

#[wasm_bindgen(typescript_custom_section)]
const HOSTS: &str = r#"
export interface RepositoryHost {
  readonly id: string;
  readonly commit: string | undefined;
  read(file: string): Promise<Uint8Array | undefined>;
  readRange(file: string, offset: number, length: number): Promise<Uint8Array>;
}
export interface SinkHost {
  /** The record's entry as JSON, if it is intact from an earlier try. */
  kept(file: string): Promise<string | undefined>;
  write(file: string, bytes: Uint8Array): Promise<void>;
  progress(share: number): void;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// A checkpoint or a base model.
    #[wasm_bindgen(typescript_type = "RepositoryHost")]
    pub type RepositoryHost;
    #[wasm_bindgen(method, getter)]
    fn id(this: &RepositoryHost) -> String;
    #[wasm_bindgen(method, getter)]
    fn commit(this: &RepositoryHost) -> Option<String>;
    #[wasm_bindgen(method, catch, js_name = read)]
    async fn fetch(this: &RepositoryHost, file: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = readRange)]
    async fn fetch_range(
        this: &RepositoryHost,
        file: &str,
        offset: f64,
        length: usize,
    ) -> Result<JsValue, JsValue>;

    /// Where records go.
    #[wasm_bindgen(typescript_type = "SinkHost")]
    pub type SinkHost;
    #[wasm_bindgen(method, js_name = kept)]
    async fn find(this: &SinkHost, file: &str) -> JsValue;
    #[wasm_bindgen(method, catch, js_name = write)]
    async fn store(this: &SinkHost, file: &str, bytes: Uint8Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn progress(this: &SinkHost, share: f64);
}

impl RepositoryHost {
    fn unreadable(&self, file: &str, thrown: &JsValue) -> ConvertError {
        ConvertError::io(format!("{}/{file}", self.id()), message(thrown))
    }
}

impl Repository for RepositoryHost {
    fn location(&self) -> String {
        self.id()
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        let bytes = self.fetch(file).await.map_err(|error| self.unreadable(file, &error))?;
        Ok((!bytes.is_undefined()).then(|| Uint8Array::from(bytes).to_vec()))
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        let bytes = self.fetch_range(file, offset as f64, length).await;
        Ok(Uint8Array::from(bytes.map_err(|error| self.unreadable(file, &error))?).to_vec())
    }
}

/// The manifest stays here: the worker stores it only once the model has loaded.
struct Records<'a> {
    host: &'a SinkHost,
    manifest: String,
}

impl Sink for Records<'_> {
    async fn write(&mut self, file: &str, bytes: &[u8]) -> Result<(), ConvertError> {
        if file == MANIFEST {
            self.manifest = String::from_utf8_lossy(bytes).into_owned();
            return Ok(());
        }
        // A copy, because a view of the heap would not outlive its next growth.
        let stored = self.host.store(file, Uint8Array::from(bytes)).await;
        stored.map_err(|error| ConvertError::io(file, message(&error)))
    }

    async fn kept(&mut self, file: &str) -> Option<FileEntry> {
        serde_json::from_str(&self.host.find(file).await.as_string()?).ok()
    }
}

/// The revision to ask the Hub for.
#[wasm_bindgen(js_name = hubRevision)]
pub fn hub_revision(id: &str, revision: Option<String>) -> Result<String, Failure> {
    let revision = revision.unwrap_or_else(|| hub::default_revision(id).to_owned());
    if hub::is_id(id) && hub::is_revision(&revision) {
        return Ok(revision);
    }
    Err(Failure::new("invalid_model", format!("{id}@{revision} is not a model on the Hub")))
}

/// The `repository` and `revision` of a checkpoint's base model, or `null` if it holds its own.
#[wasm_bindgen(js_name = baseOrigin)]
pub async fn base_origin(checkpoint: RepositoryHost) -> Result<String, Failure> {
    Ok(json!(decider_convert::base_origin(&checkpoint).await?).to_string())
}

/// The sizes of a conversion, with the `files` of the checkpoint that it may read.
#[wasm_bindgen]
pub async fn estimate(
    checkpoint: RepositoryHost,
    base: RepositoryHost,
    quant: String,
    vision: bool,
) -> Result<String, Failure> {
    let mut sizes = json!(
        decider_convert::estimate(&checkpoint, &base, option("quant", &quant)?, vision).await?
    );
    sizes["files"] = json!(decider_convert::CHECKPOINT_FILES);
    Ok(sizes.to_string())
}

/// Writes the model's files to `sink`, and returns its manifest.
#[wasm_bindgen]
pub async fn convert(
    checkpoint: RepositoryHost,
    base: RepositoryHost,
    quant: String,
    vision: bool,
    sink: SinkHost,
) -> Result<String, Failure> {
    let origin = Origin { repository: checkpoint.id(), revision: checkpoint.commit() };
    let mut options = Options::new(origin, option("quant", &quant)?);
    options.base_revision = base.commit().filter(|_| base.id() != checkpoint.id());
    options.vision = vision;
    let mut records = Records { host: &sink, manifest: String::new() };
    let mut report = |Progress { done, total, .. }| sink.progress(done as f64 / total as f64);
    let opened = Checkpoint::open(&checkpoint).await?;
    decider_convert::convert(opened, &base, &options, &mut records, &mut report).await?;
    Ok(records.manifest)
}

//! A model folder that the worker fetches and stores.

use std::sync::Arc;

use bytes::Bytes;
use decider_model::Error;
use decider_model::folder::{FileEntry, RangeReader, Source};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;

use crate::failure::message;

#[wasm_bindgen(typescript_custom_section)]
const HOST: &str = r#"
export interface LoadHost {
  /** The file, verified; or nothing if every copy of it is damaged. */
  read(file: string, size: number, sha256: string): Promise<Uint8Array | undefined>;
  /** Verifies the file and keeps it ready for `readRows`. False if every copy of it is damaged. */
  openRows(file: string, size: number, sha256: string): Promise<boolean>;
  readRows(file: string, offset: number, length: number): Uint8Array;
  locate(file: string): string;
  gpuRejected(reason: string): void;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// What loading needs from the worker.
    #[wasm_bindgen(typescript_type = "LoadHost")]
    #[derive(Clone)]
    pub type LoadHost;
    #[wasm_bindgen(method, catch)]
    async fn read(
        this: &LoadHost,
        file: &str,
        size: usize,
        sha256: &str,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openRows)]
    async fn open_rows(
        this: &LoadHost,
        file: &str,
        size: usize,
        sha256: &str,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = readRows)]
    fn read_rows(
        this: &LoadHost,
        file: &str,
        offset: usize,
        length: usize,
    ) -> Result<Uint8Array, JsValue>;
    #[wasm_bindgen(method)]
    fn locate(this: &LoadHost, file: &str) -> String;
    #[wasm_bindgen(method, js_name = gpuRejected)]
    pub fn gpu_rejected(this: &LoadHost, reason: &str);
}

impl LoadHost {
    /// What the host returned for `file`, unless it threw or found the file damaged.
    fn checked(&self, file: &str, returned: Result<JsValue, JsValue>) -> Result<JsValue, Error> {
        match returned {
            Ok(value) if value.is_truthy() => Ok(value),
            Ok(_) => Err(Error::Damaged {
                file: self.locate(file),
                reason: "its size or SHA-256 is not the one in the manifest".to_owned(),
            }),
            Err(error) => {
                Err(Error::Unreadable { file: self.locate(file), reason: message(&error) })
            }
        }
    }
}

pub struct Hosted<'a> {
    pub manifest: Bytes,
    pub host: &'a LoadHost,
}

impl Source for Hosted<'_> {
    /// The manifest is the one file that is not listed.
    async fn read(&self, _: &str) -> Result<Bytes, Error> {
        Ok(self.manifest.clone())
    }

    /// The host's SHA-256 is native code, and several times faster than ours.
    async fn read_listed(&self, entry: &FileEntry) -> Result<Bytes, Error> {
        let read = self.host.read(&entry.file, entry.size, &entry.sha256).await;
        Ok(Uint8Array::from(self.host.checked(&entry.file, read)?).to_vec().into())
    }

    async fn open_listed(&self, entry: &FileEntry) -> Result<Arc<dyn RangeReader>, Error> {
        let opened = self.host.open_rows(&entry.file, entry.size, &entry.sha256).await;
        self.host.checked(&entry.file, opened)?;
        Ok(Arc::new(Rows { host: self.host.clone(), file: entry.file.clone() }))
    }
}

/// A file that stays in the worker's storage.
struct Rows {
    host: LoadHost,
    file: String,
}

impl RangeReader for Rows {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, Error> {
        let read = self.host.read_rows(&self.file, offset, length);
        let whole =
            read.map(
                |bytes| {
                    if bytes.length() as usize == length { bytes.into() } else { JsValue::FALSE }
                },
            );
        Ok(Uint8Array::from(self.host.checked(&self.file, whole)?).to_vec().into())
    }
}

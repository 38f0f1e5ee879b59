//! Storage in Node, which has no file system that web-sys knows.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use decider::{EngineError, Pending, RangeReader, Store};
use js_sys::{Function, Uint8Array};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

use super::{changed, held_until_dropped, io_error, message};

#[wasm_bindgen(typescript_custom_section)]
const NODE: &str = r#"
export interface NodePlatform {
  readonly variables: Partial<Record<string, string>>;
  /** Rejects where nothing can be stored. */
  openDisk(): Promise<Disk>;
  /** Opens a `file:` URL. */
  openFile(url: string): OpenFile;
}

/** The library's `Store`. */
export interface Disk {
  locate(folder: string): string;
  folders(): Promise<string[]>;
  sizes(folder: string): Promise<Map<string, number>>;
  read(folder: string, file: string): Promise<Uint8Array>;
  open(folder: string, file: string): OpenFile;
  write(folder: string, file: string, offset: number, bytes: Uint8Array): Promise<void>;
  remove(folder: string, file?: string): Promise<void>;
  /** Takes the lock if it is free, and returns what releases it. */
  tryLock(folder: string): Promise<(() => void) | undefined>;
  freeBytes(): Promise<number>;
}

/** A file as it was when it was opened. If it has changed since, reading throws. */
export interface OpenFile {
  read(offset: number, length: number): Uint8Array;
  close(): void;
}
"#;

/// How often a lock that is taken is tried again.
const LOCK_POLL_MS: u32 = 200;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub(super) type NodePlatform;
    #[wasm_bindgen(method, getter)]
    pub(super) fn variables(this: &NodePlatform) -> JsValue;
    #[wasm_bindgen(method, catch, js_name = openDisk)]
    async fn js_open_disk(this: &NodePlatform) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openFile)]
    fn open_file(this: &NodePlatform, url: &str) -> Result<OpenFile, JsValue>;

    type Disk;
    #[wasm_bindgen(method)]
    fn locate(this: &Disk, folder: &str) -> String;
    #[wasm_bindgen(method, catch)]
    async fn folders(this: &Disk) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn sizes(this: &Disk, folder: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn read(this: &Disk, folder: &str, file: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn open(this: &Disk, folder: &str, file: &str) -> Result<OpenFile, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn write(
        this: &Disk,
        folder: &str,
        file: &str,
        offset: f64,
        bytes: Uint8Array,
    ) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn remove(this: &Disk, folder: &str, file: Option<&str>) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = tryLock)]
    async fn try_lock(this: &Disk, folder: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = freeBytes)]
    async fn free_bytes(this: &Disk) -> Result<JsValue, JsValue>;

    type OpenFile;
    #[wasm_bindgen(method, catch)]
    fn read(this: &OpenFile, offset: usize, length: usize) -> Result<Uint8Array, JsValue>;
    #[wasm_bindgen(method)]
    fn close(this: &OpenFile);
}

impl NodePlatform {
    pub(super) async fn open_disk(&self) -> io::Result<NodeStore> {
        Ok(NodeStore(self.js_open_disk().await.map_err(io_error)?.unchecked_into()))
    }

    pub(super) fn open_url(&self, url: &str) -> Option<Arc<dyn RangeReader>> {
        Some(Arc::new(Rows { file: self.open_file(url).ok()?, name: url.to_owned() }))
    }
}

pub(super) struct NodeStore(Disk);

fn parsed<T: DeserializeOwned>(returned: Result<JsValue, JsValue>) -> io::Result<T> {
    serde_wasm_bindgen::from_value(returned.map_err(io_error)?)
        .map_err(|error| io_error(error.into()))
}

impl Store for NodeStore {
    fn locate(&self, folder: &str) -> String {
        self.0.locate(folder)
    }

    fn folders(&self) -> Pending<'_, io::Result<Vec<String>>> {
        Box::pin(async { parsed(self.0.folders().await) })
    }

    fn sizes<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<BTreeMap<String, u64>>> {
        Box::pin(async { parsed(self.0.sizes(folder).await) })
    }

    fn read<'a>(&'a self, folder: &'a str, file: &'a str) -> Pending<'a, io::Result<Bytes>> {
        Box::pin(async {
            let bytes = self.0.read(folder, file).await.map_err(io_error)?;
            Ok(bytes.unchecked_into::<Uint8Array>().to_vec().into())
        })
    }

    fn open<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
    ) -> Pending<'a, io::Result<Arc<dyn RangeReader>>> {
        Box::pin(async move {
            let name = format!("{}/{file}", self.locate(folder));
            Ok(Arc::new(Rows { file: self.0.open(folder, file).map_err(io_error)?, name }) as _)
        })
    }

    fn write<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
        offset: u64,
        bytes: &'a [u8],
    ) -> Pending<'a, io::Result<()>> {
        // JavaScript gets a copy, because a view of wasm's memory is invalid once that memory
        // grows.
        Box::pin(async move {
            self.0.write(folder, file, offset as f64, bytes.into()).await.map_err(io_error)
        })
    }

    fn remove<'a>(&'a self, folder: &'a str, file: Option<&'a str>) -> Pending<'a, io::Result<()>> {
        Box::pin(async move { self.0.remove(folder, file).await.map_err(io_error) })
    }

    fn lock<'a>(
        &'a self,
        folder: &'a str,
        on_wait: &'a dyn Fn(),
    ) -> Pending<'a, io::Result<Box<dyn Any>>> {
        Box::pin(async move {
            let mut on_wait = Some(on_wait);
            loop {
                if let Ok(release) =
                    self.0.try_lock(folder).await.map_err(io_error)?.dyn_into::<Function>()
                {
                    return Ok(held_until_dropped(release));
                }
                on_wait.take().inspect(|tell| tell());
                gloo_timers::future::TimeoutFuture::new(LOCK_POLL_MS).await;
            }
        })
    }

    fn free_bytes(&self) -> Pending<'_, Option<u64>> {
        Box::pin(async { Some(self.0.free_bytes().await.ok()?.as_f64()? as u64) })
    }
}

struct Rows {
    file: OpenFile,
    name: String,
}

impl RangeReader for Rows {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, EngineError> {
        match self.file.read(offset, length) {
            Ok(bytes) if bytes.length() as usize == length => Ok(bytes.to_vec().into()),
            Ok(_) => Err(changed(&self.name, "it is too short")),
            Err(error) => Err(changed(&self.name, &message(&error))),
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.file.close();
    }
}

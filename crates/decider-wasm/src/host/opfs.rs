//! Storage in the origin's private file system.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use decider::{EngineError, Pending, RangeReader, Store};
use gloo_timers::future::TimeoutFuture;
use js_sys::{AsyncIterator, Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    File, FileReaderSync, FileSystemDirectoryHandle, FileSystemFileHandle,
    FileSystemGetDirectoryOptions, FileSystemGetFileOptions, FileSystemReadWriteOptions,
    FileSystemRemoveOptions, FileSystemSyncAccessHandle, StorageManager,
};

use super::{changed, held_until_dropped, io_error, message, property};

const ROOT: &str = "decider-wgpu";
/// How often a busy file is tried. A tab that was just closed may release its lock a moment before
/// its files.
const BUSY_TRIES: u32 = 20;
const BUSY_PAUSE_MS: u32 = 100;

#[wasm_bindgen]
extern "C" {
    /// web-sys has Web Locks only behind its flag for unstable interfaces.
    type LockManager;
    #[wasm_bindgen(method, catch)]
    fn request(
        this: &LockManager,
        name: &str,
        options: &JsValue,
        granted: &JsValue,
    ) -> Result<Promise, JsValue>;
}

pub(super) struct Opfs {
    storage: StorageManager,
    locks: LockManager,
    origin: FileSystemDirectoryHandle,
}

async fn settled<T: JsCast>(promise: Promise) -> io::Result<T> {
    JsFuture::from(promise).await.map(JsCast::unchecked_into).map_err(io_error)
}

impl Opfs {
    pub async fn open() -> io::Result<Self> {
        let navigator = |name| {
            let found = property(&js_sys::global(), "navigator").and_then(|it| property(&it, name));
            found.ok_or_else(|| {
                io::Error::other("this page has no storage, which needs HTTPS or localhost")
            })
        };
        let storage: StorageManager = navigator("storage")?.unchecked_into();
        let locks = navigator("locks")?.unchecked_into();
        // web-sys would throw past Rust if the method is missing.
        property(&storage, "getDirectory")
            .ok_or_else(|| io::Error::other("this browser has no file storage"))?;
        let opfs = Self { origin: settled(storage.get_directory()).await?, storage, locks };
        opfs.root().await.map(|_| opfs)
    }

    /// The folder of all models. It is looked up each time, since the user may clear the site's
    /// storage.
    async fn root(&self) -> io::Result<FileSystemDirectoryHandle> {
        subfolder(&self.origin, ROOT, true).await
    }

    async fn handle(
        &self,
        folder: &str,
        file: &str,
        creates: bool,
    ) -> io::Result<FileSystemFileHandle> {
        let options = FileSystemGetFileOptions::new();
        options.set_create(creates);
        let folder = subfolder(&self.root().await?, folder, creates).await?;
        settled(folder.get_file_handle_with_options(file, &options)).await
    }

    /// The file as it is now. Unlike an access handle, this locks no other tab out.
    async fn snapshot(&self, folder: &str, file: &str) -> io::Result<File> {
        settled(self.handle(folder, file, false).await?.get_file()).await
    }

    /// Takes the Web Lock `name`, and returns the function that releases it. Returns `None` if the
    /// lock is taken and `waits` is not set.
    async fn request_lock(&self, name: &str, waits: bool) -> io::Result<Option<Function>> {
        let options = js_sys::Object::new();
        js_sys::Reflect::set(&options, &"ifAvailable".into(), &(!waits).into())
            .map_err(io_error)?;
        let answered = Promise::new(&mut |answer, refuse| {
            // The lock is held until the promise that this returns is fulfilled.
            let granted = Closure::once_into_js(move |lock: JsValue| {
                Promise::new(&mut |release, _| {
                    let _ = answer
                        .call1(&JsValue::UNDEFINED, if lock.is_null() { &lock } else { &release });
                    if lock.is_null() {
                        let _ = release.call0(&JsValue::UNDEFINED);
                    }
                })
            });
            let requested = self.locks.request(name, &options, &granted);
            wasm_bindgen_futures::spawn_local(async move {
                if let Err(error) = async { JsFuture::from(requested?).await }.await {
                    let _ = refuse.call1(&JsValue::UNDEFINED, &error);
                }
            });
        });
        Ok(settled::<JsValue>(answered).await?.dyn_into().ok())
    }
}

async fn subfolder(
    parent: &FileSystemDirectoryHandle,
    name: &str,
    creates: bool,
) -> io::Result<FileSystemDirectoryHandle> {
    let options = FileSystemGetDirectoryOptions::new();
    options.set_create(creates);
    settled(parent.get_directory_handle_with_options(name, &options)).await
}

async fn names(folder: &FileSystemDirectoryHandle) -> io::Result<Vec<String>> {
    let (keys, mut names): (AsyncIterator, _) = (folder.keys().unchecked_into(), Vec::new());
    while let Some(name) =
        property(&settled::<JsValue>(keys.next().map_err(io_error)?).await?, "value")
    {
        names.extend(name.as_string());
    }
    Ok(names)
}

async fn patiently<T>(attempt: impl AsyncFn() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..BUSY_TRIES {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                TimeoutFuture::new(BUSY_PAUSE_MS).await
            }
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Turns a "not found" error into an empty result.
fn or_empty<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(
        |error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) },
    )
}

impl Store for Opfs {
    fn locate(&self, _: &str) -> String {
        "this site's storage".to_owned()
    }

    fn folders(&self) -> Pending<'_, io::Result<Vec<String>>> {
        Box::pin(async { names(&self.root().await?).await })
    }

    fn sizes<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<BTreeMap<String, u64>>> {
        let sizes = async move {
            let (folder, mut sizes) =
                (subfolder(&self.root().await?, folder, false).await?, BTreeMap::new());
            for name in names(&folder).await? {
                // Another tab may be writing or removing it.
                if let Ok(handle) =
                    settled::<FileSystemFileHandle>(folder.get_file_handle(&name)).await
                    && let Ok(file) = settled::<File>(handle.get_file()).await
                {
                    sizes.insert(name, file.size() as u64);
                }
            }
            Ok(sizes)
        };
        Box::pin(async { or_empty(sizes.await) })
    }

    fn read<'a>(&'a self, folder: &'a str, file: &'a str) -> Pending<'a, io::Result<Bytes>> {
        Box::pin(async {
            let buffer: JsValue =
                settled(self.snapshot(folder, file).await?.array_buffer()).await?;
            Ok(Uint8Array::new(&buffer).to_vec().into())
        })
    }

    fn open<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
    ) -> Pending<'a, io::Result<Arc<dyn RangeReader>>> {
        Box::pin(async {
            let reader = FileReaderSync::new().map_err(io_error)?;
            Ok(Arc::new(Rows { file: self.snapshot(folder, file).await?, reader }) as _)
        })
    }

    fn write<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
        offset: u64,
        bytes: &'a [u8],
    ) -> Pending<'a, io::Result<()>> {
        Box::pin(async move {
            let handle = self.handle(folder, file, true).await?;
            let access: FileSystemSyncAccessHandle =
                patiently(async || settled(handle.create_sync_access_handle()).await).await?;
            let options = FileSystemReadWriteOptions::new();
            options.set_at(offset as f64);
            let written = access
                .truncate_with_f64(offset as f64)
                .and_then(|()| access.write_with_u8_array_and_options(bytes, &options));
            access.close();
            match written.map_err(io_error)? == bytes.len() as f64 {
                true => Ok(()),
                false => Err(io::Error::other("the storage is full")),
            }
        })
    }

    fn remove<'a>(&'a self, folder: &'a str, file: Option<&'a str>) -> Pending<'a, io::Result<()>> {
        let remove = async move || {
            let (root, options) = (self.root().await?, FileSystemRemoveOptions::new());
            options.set_recursive(true);
            let parent = if file.is_some() { subfolder(&root, folder, false).await? } else { root };
            settled::<JsValue>(parent.remove_entry_with_options(file.unwrap_or(folder), &options))
                .await
                .map(drop)
        };
        Box::pin(async move { or_empty(patiently(remove).await) })
    }

    fn lock<'a>(
        &'a self,
        folder: &'a str,
        on_wait: &'a dyn Fn(),
    ) -> Pending<'a, io::Result<Box<dyn Any>>> {
        Box::pin(async move {
            let name = format!("{ROOT}/{folder}");
            let mut release = self.request_lock(&name, false).await?;
            if release.is_none() {
                on_wait();
                release = self.request_lock(&name, true).await?;
            }
            release.map(held_until_dropped).ok_or_else(|| io::Error::other("the lock was refused"))
        })
    }

    /// A request for a lock cannot be taken back, so this never makes one that waits.
    fn try_lock<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<Option<Box<dyn Any>>>> {
        Box::pin(async move {
            Ok(self.request_lock(&format!("{ROOT}/{folder}"), false).await?.map(held_until_dropped))
        })
    }

    fn free_bytes(&self) -> Pending<'_, Option<u64>> {
        Box::pin(async {
            let estimate: JsValue = settled(self.storage.estimate().ok()?).await.ok()?;
            let figure = |name| property(&estimate, name)?.as_f64();
            Some((figure("quota")? - figure("usage").unwrap_or(0.0)) as u64)
        })
    }
}

/// A file that stays in storage. The browser fails a read if it has changed since it was opened.
struct Rows {
    file: File,
    reader: FileReaderSync,
}

impl RangeReader for Rows {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, EngineError> {
        let part = self.file.slice_with_f64_and_f64(offset as f64, offset as f64 + length as f64);
        match part.and_then(|part| self.reader.read_as_array_buffer(&part)) {
            Ok(bytes) if bytes.byte_length() as usize == length => {
                Ok(Uint8Array::new(&bytes).to_vec().into())
            }
            Ok(_) => Err(changed("a table in this site's storage", "it is too short")),
            Err(error) => Err(changed("a table in this site's storage", &message(&error))),
        }
    }
}

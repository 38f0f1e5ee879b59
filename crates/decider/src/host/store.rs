//! Storage, as little of it as the cache needs.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use decider_model::folder::RangeReader;
use futures_lite::future;

use super::Pending;

/// Files in folders, one level deep. The cache checks all that it reads, so no write need be
/// atomic.
pub trait Store: Send + Sync {
    /// How the cache arranges its folders here.
    fn layout(&self) -> Layout {
        Layout::Hashed
    }

    /// What messages call `folder`.
    fn locate(&self, folder: &str) -> String;

    /// The names of all folders.
    fn folders(&self) -> Pending<'_, io::Result<Vec<String>>>;

    /// The size of each file of `folder`, by name. A folder that is missing has none.
    fn sizes<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<BTreeMap<String, u64>>>;

    /// The whole of a file.
    fn read<'a>(&'a self, folder: &'a str, file: &'a str) -> Pending<'a, io::Result<Bytes>>;

    /// Opens a file for reading in small pieces, without locking anyone out. If the file changes
    /// afterwards, the reader must give the old bytes or fail.
    fn open<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
    ) -> Pending<'a, io::Result<Arc<dyn RangeReader>>>;

    /// Makes `bytes` the file's contents from `offset` on. It creates the file and the folder.
    fn write<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
        offset: u64,
        bytes: &'a [u8],
    ) -> Pending<'a, io::Result<()>>;

    /// Renames a file, over any other. Only [`Layout::ModelFolders`] needs it.
    fn rename(&self, folder: &str, from: &str, to: &str) -> io::Result<()> {
        let _ = (folder, from, to);
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Removes a file, or with `None` the whole folder. What is missing is no error.
    fn remove<'a>(&'a self, folder: &'a str, file: Option<&'a str>) -> Pending<'a, io::Result<()>>;

    /// Waits to be the folder's only writer, and calls `on_wait` if another came first. The lock is
    /// held until the result is dropped.
    fn lock<'a>(
        &'a self,
        folder: &'a str,
        on_wait: &'a dyn Fn(),
    ) -> Pending<'a, io::Result<Box<dyn Any>>>;

    /// Like [`lock`](Self::lock), but `None` if another came first. By default it calls `lock`, and
    /// drops that future if it would wait.
    fn try_lock<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<Option<Box<dyn Any>>>> {
        Box::pin(async move {
            let (sender, is_taken) = async_channel::bounded(1);
            let on_wait = || sender.try_send(()).unwrap_or_default();
            let give_up = async {
                let _ = is_taken.recv().await;
                Ok(None)
            };
            future::or(async { self.lock(folder, &on_wait).await.map(Some) }, give_up).await
        })
    }

    /// The room that is left, if that can be known.
    fn free_bytes(&self) -> Pending<'_, Option<u64>>;
}

/// The two arrangements of the cache. Its rules are the same in both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Folders and files are named by hashes, and a branch stays at the commit that was first
    /// fetched. It suits storage that may be small or absent: where a write fails, the model is held
    /// in memory for this load.
    Hashed,
    /// Each folder is a model folder with a readable name, and holds one commit. It suits a disk
    /// that the user manages: where a write fails, so does the load.
    ModelFolders,
}

//! The cache on a disk.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use decider_convert::StagedFolder;
use decider_model::Error;
use decider_model::folder::{LocalFolder, RangeReader, Source};

use super::on_thread;
use crate::net::Contents;
use crate::{Layout, Pending, Store};

/// A folder of model folders.
#[derive(Debug, Clone)]
pub struct DiskStore(PathBuf);

impl DiskStore {
    /// The cache in `folder`, which is made when it is first written to.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    fn path(&self, folder: &str, file: &str) -> PathBuf {
        self.0.join(folder).join(file)
    }
}

impl Store for DiskStore {
    fn layout(&self) -> Layout {
        Layout::ModelFolders
    }

    fn locate(&self, folder: &str) -> String {
        self.0.join(folder).display().to_string()
    }

    fn folders(&self) -> Pending<'_, io::Result<Vec<String>>> {
        Box::pin(async {
            let folders = entries(&self.0)?.filter(|(_, path)| path.is_dir());
            // A writer that was killed may have left only `.NAME.partial`, which the next lock clears.
            let finished = |(name, _): (String, _)| {
                let staged = name.strip_prefix('.').and_then(|name| name.strip_suffix(".partial"));
                staged.unwrap_or(&name).to_owned()
            };
            Ok(folders.map(finished).collect::<BTreeSet<_>>().into_iter().collect())
        })
    }

    fn sizes<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<BTreeMap<String, u64>>> {
        let size = |(name, path): (_, PathBuf)| Some((name, path.metadata().ok()?.len()));
        Box::pin(async move { Ok(entries(&self.0.join(folder))?.filter_map(size).collect()) })
    }

    /// The file is memory-mapped, so the CPU kernels read weights from the page cache.
    fn read<'a>(&'a self, folder: &'a str, file: &'a str) -> Pending<'a, io::Result<Bytes>> {
        Box::pin(async move {
            LocalFolder::new(self.0.join(folder)).read(file).await.map_err(io::Error::other)
        })
    }

    fn open<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
    ) -> Pending<'a, io::Result<Arc<dyn RangeReader>>> {
        Box::pin(async move { Ok(Arc::new(OpenFile::open(&self.path(folder, file))?) as _) })
    }

    fn write<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
        offset: u64,
        bytes: &'a [u8],
    ) -> Pending<'a, io::Result<()>> {
        Box::pin(async move {
            fs::create_dir_all(self.0.join(folder))?;
            let path = self.path(folder, file);
            if offset > 0 {
                return write_from(&File::options().write(true).open(path)?, offset, bytes);
            }
            // Another process may have the old file mapped, so it is replaced and not rewritten.
            let new = path.with_added_extension("new");
            fs::write(&new, bytes)
                .and_then(|()| fs::rename(&new, path))
                .inspect_err(|_| drop(fs::remove_file(&new)))
        })
    }

    fn rename(&self, folder: &str, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(folder, from), self.path(folder, to))
    }

    fn remove<'a>(&'a self, folder: &'a str, file: Option<&'a str>) -> Pending<'a, io::Result<()>> {
        Box::pin(async move {
            let removed = match file {
                Some(file) => fs::remove_file(self.path(folder, file)),
                None => fs::remove_dir_all(self.0.join(folder)),
            };
            removed.or_else(
                |error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) },
            )
        })
    }

    /// Takes the same lock as `convert` does, so that the two wait for each other.
    fn lock<'a>(
        &'a self,
        folder: &'a str,
        on_wait: &'a dyn Fn(),
    ) -> Pending<'a, io::Result<Box<dyn Any>>> {
        Box::pin(async move {
            let path = self.0.join(folder);
            if StagedFolder::is_locked(&path) {
                on_wait();
            }
            let staged = on_thread(move || StagedFolder::create(&path)).await?;
            Ok(Box::new(staged.map_err(io::Error::other)?) as _)
        })
    }

    fn free_bytes(&self) -> Pending<'_, Option<u64>> {
        Box::pin(async { free_bytes(&self.0) })
    }
}

/// The names and paths in `folder`. One that is missing has none.
fn entries(folder: &Path) -> io::Result<impl Iterator<Item = (String, PathBuf)> + use<>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        listing => Some(listing?),
    };
    let entries = listing.into_iter().flatten().flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))))
}

/// The room on the disk that `path` is or will be on. Some network file systems do not say.
pub(super) fn free_bytes(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|folder| fs4::available_space(folder).ok())
}

/// Makes `bytes` the contents of `file` from `offset` on.
pub(super) fn write_from(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.set_len(offset)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

/// A file that is read in pieces. Unlike a map, it leaves nothing in the process's memory.
pub(super) struct OpenFile {
    pub path: PathBuf,
    pub file: Mutex<File>,
}

impl OpenFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), file: Mutex::new(File::open(path)?) })
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) =
            (self.file.lock().unwrap_or_else(PoisonError::into_inner), vec![]);
        file.seek(SeekFrom::Start(offset))?;
        bytes.try_reserve_exact(length)?;
        (&*file).take(length as u64).read_to_end(&mut bytes)?;
        if bytes.len() == length { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

impl RangeReader for OpenFile {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, Error> {
        self.read(offset as u64, length).map(Bytes::from).map_err(|error| Error::Unreadable {
            file: self.path.display().to_string(),
            reason: error.to_string(),
        })
    }
}

impl Contents for OpenFile {
    fn length(&self) -> u64 {
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.metadata().map_or(0, |metadata| metadata.len())
    }

    fn piece(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.read(offset, length).ok()
    }
}

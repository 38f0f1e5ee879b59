//! Folders on disk, to read from and to write to.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::repository::missing;
use crate::{ConvertError, Repository, Sink};

/// A checkpoint or base model in a folder.
#[derive(Debug, Clone)]
pub struct LocalRepository(PathBuf);

impl LocalRepository {
    /// The folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Repository for LocalRepository {
    fn location(&self) -> String {
        self.0.display().to_string()
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        let path = self.0.join(file);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(at(&path)),
        }
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        let path = self.0.join(file);
        let mut source = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(missing(self, file)),
            opened => opened.map_err(at(&path))?,
        };
        let (size, end) =
            (source.metadata().map_err(at(&path))?.len(), offset.saturating_add(length as u64));
        if end > size {
            return Err(ConvertError::malformed(
                file,
                format!("it is cut short: {size} bytes of at least {end}"),
            ));
        }
        let mut bytes = vec![0; length];
        source
            .seek(SeekFrom::Start(offset))
            .and_then(|_| source.read_exact(&mut bytes))
            .map_err(at(&path))?;
        Ok(bytes)
    }
}

/// A folder that appears at its destination whole or not at all.
///
/// Files go to a hidden sibling, which [`commit`](Self::commit) renames. A lock makes a second
/// writer wait; what a killed one left behind is cleared by the next.
#[derive(Debug)]
pub struct StagedFolder {
    destination: PathBuf,
    _lock: File,
}

impl StagedFolder {
    /// Waits for any other writer of `destination`, and starts with an empty folder.
    pub fn create(destination: &Path) -> Result<Self, ConvertError> {
        // The path is resolved, so that `.` and links have a name and a parent of their own.
        let destination = fs::canonicalize(destination)
            .or_else(|_| std::path::absolute(destination))
            .map_err(at(destination))?;
        if fs::canonicalize(".").is_ok_and(|here| here == destination) {
            return Err(ConvertError::io(
                destination.display(),
                "the working folder cannot be replaced; name a folder inside it",
            ));
        }
        let parent = destination
            .parent()
            .ok_or_else(|| ConvertError::io(destination.display(), "not a place for a model"))?;
        fs::create_dir_all(parent).map_err(at(parent))?;
        #[cfg(unix)]
        if let [Ok(own), Ok(around)] = [destination.as_path(), parent].map(fs::metadata)
            && own.dev() != around.dev()
            && own.is_dir()
        {
            let reason = "a mount point cannot be replaced; name a folder inside it";
            return Err(ConvertError::io(destination.display(), reason));
        }
        let lock_path = sibling(&destination, "lock");
        let lock = lock(&lock_path).map_err(at(&lock_path))?;
        let staged = Self { destination, _lock: lock };
        let partial = staged.partial();
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial).map_err(at(&partial))?;
        Ok(staged)
    }

    /// Whether another writer of `destination` is at work now, so that `create` would wait.
    pub fn is_locked(destination: &Path) -> bool {
        File::open(sibling(destination, "lock")).is_ok_and(|lock| lock.try_lock().is_err())
    }

    /// Where the folder will be.
    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// Moves the folder into place. Whatever was at the destination is removed.
    pub fn commit(self) -> Result<(), ConvertError> {
        let replaced = sibling(&self.destination, "replaced");
        let _ = fs::remove_dir_all(&replaced);
        let had_folder = self.destination.is_dir();
        if had_folder {
            fs::rename(&self.destination, &replaced).map_err(at(&self.destination))?;
        }
        let moved = fs::rename(self.partial(), &self.destination);
        if had_folder {
            let _ = if moved.is_ok() {
                fs::remove_dir_all(&replaced)
            } else {
                fs::rename(&replaced, &self.destination)
            };
        }
        moved.map_err(at(&self.destination))
    }

    /// The hidden folder that holds the files until [`commit`](Self::commit).
    pub fn partial(&self) -> PathBuf {
        sibling(&self.destination, "partial")
    }
}

impl Sink for StagedFolder {
    async fn write(&mut self, file: &str, bytes: &[u8]) -> Result<(), ConvertError> {
        let path = self.partial().join(file);
        let mut out = File::create(&path).map_err(at(&path))?;
        out.write_all(bytes).and_then(|()| out.sync_all()).map_err(at(&path))
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.partial());
        #[cfg(unix)]
        let _ = fs::remove_file(sibling(&self.destination, "lock"));
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    // The previous holder has deleted this lock file, and another writer may have made a new one.
    #[cfg(unix)]
    if file.metadata()?.nlink() == 0 {
        drop(file);
        return lock(path);
    }
    Ok(file)
}

fn sibling(destination: &Path, suffix: &str) -> PathBuf {
    let name = destination.file_name().unwrap_or_default().to_string_lossy();
    destination.with_file_name(format!(".{name}.{suffix}"))
}

fn at(path: &Path) -> impl Fn(io::Error) -> ConvertError {
    move |error| ConvertError::io(path.display(), error)
}

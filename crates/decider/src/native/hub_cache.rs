//! A repository on the Hub whose files are downloaded whole, into the cache that Python's tools use.
//!
//! There a file is `blobs/HASH`, linked from `snapshots/COMMIT/NAME` and locked by
//! `.locks/REPOSITORY/HASH.lock`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use decider_convert::hub::is_commit;
use decider_convert::{ConvertError, LocalRepository, Repository};
use decider_model::folder::sha256;

use super::disk::{OpenFile, free_bytes, write_from};
use super::on_thread;
use crate::cache::no_room;
use crate::error::size;
use crate::hub::Remote;
use crate::net::{Contents, Destination, Expected, NetError, is_hash, is_sound};
use crate::{NoticeKind, Phase};

/// Smaller downloads are not announced.
const NOTABLE_BYTES: u64 = 1 << 20;
const CURE: &str = "free some room, or set HF_HOME to a folder that can be written";

/// The folder of the repository `id` in `cache`.
pub(super) fn folder_of(cache: &Path, id: &str) -> PathBuf {
    cache.join(format!("models--{}", id.replace('/', "--")))
}

/// One repository at one commit.
pub(crate) struct Snapshot {
    pub remote: Remote,
    folder: PathBuf,
    /// The files that this process has checked.
    checked: RefCell<HashSet<String>>,
}

impl Snapshot {
    pub fn new(cache: &Path, remote: Remote) -> Self {
        Self { folder: folder_of(cache, &remote.id), remote, checked: RefCell::default() }
    }

    /// Resolves `remote` to a commit. If the cache has a commit for that branch, the Hub gets only
    /// a few seconds to answer before that commit is used.
    pub async fn resolve(
        cache: &Path,
        remote: Remote,
        probes: &[&str],
    ) -> Result<Remote, ConvertError> {
        if remote.commit().is_some() {
            return Ok(remote);
        }
        let reference = folder_of(cache, &remote.id).join("refs").join(&remote.revision);
        let known = fs::read_to_string(&reference).ok().map(|commit| commit.trim().to_owned());
        let known = known.filter(|commit| is_commit(commit));
        let net = &remote.net;
        let was_hurried = net.is_hurried.get();
        net.is_hurried.set(was_hurried || known.is_some());
        let resolved =
            remote.clone().resolved(probes).await.and_then(|resolved| match resolved.commit() {
                Some(_) => Ok(resolved),
                None => Err(ConvertError::io(
                    remote.url(probes[0]),
                    format!("the reply names no commit; {}", net.host.cures.hub),
                )),
            });
        net.is_hurried.set(was_hurried && resolved.is_err());
        match (resolved, known) {
            (Ok(resolved), _) => {
                remember(&reference, &resolved.revision);
                Ok(resolved)
            }
            (Err(error), Some(commit)) => {
                if !net.host.offline {
                    let message =
                        format!("Using {} as it was last seen, at {commit}: {error}", remote.id);
                    net.events.notice(NoticeKind::Outdated, message);
                }
                Ok(Remote { revision: commit, ..remote.clone() })
            }
            (Err(error), None) => Err(error),
        }
    }

    /// Whether `file` has been downloaded. It may be damaged since.
    pub fn has(&self, file: &str) -> bool {
        self.folder.join("snapshots").join(&self.remote.revision).join(file).is_file()
    }

    /// The folder that holds `file`, once it is downloaded. `None` if there is no such file.
    pub async fn fetch(&self, file: &str) -> Result<Option<LocalRepository>, ConvertError> {
        let (commit, net) = (&self.remote.revision, &self.remote.net);
        let snapshot = self.folder.join("snapshots").join(commit);
        let (path, absent) =
            (snapshot.join(file), self.folder.join(".no_exist").join(commit).join(file));
        if !self.checked.borrow().contains(file) && !is_intact(&path, file) {
            // Offline, a file that a snapshot lacks is taken not to exist. The tokenizer is the
            // exception: the snapshot may be incomplete, and the base's tokenizer would silently
            // take its place.
            let is_taken_as_whole =
                net.host.offline && snapshot.is_dir() && file != "tokenizer.json";
            if path.is_file() {
                let message =
                    format!("{} is damaged, and has to be downloaded again", path.display());
                net.events.notice(NoticeKind::Repaired, message);
            } else if absent.exists() || is_taken_as_whole {
                return Ok(None);
            }
            let described = self.remote.describe(file).await?;
            let Some(expected) = described.expected else {
                // An earlier release may have stored an error page under the name of this missing
                // file.
                let _ = fs::remove_file(&path);
                // The absence is remembered only if the reply names a commit. Otherwise the 404 may
                // be about the whole repository, or come from a mirror.
                described.commit.inspect(|_| remember(&absent, ""));
                return Ok(None);
            };
            self.place(file, &expected, &path).await?;
        }
        self.checked.borrow_mut().insert(file.to_owned());
        Ok(Some(LocalRepository::new(snapshot)))
    }

    /// Makes `path` hold the file, downloading it unless another revision or process has.
    async fn place(
        &self,
        file: &str,
        expected: &Expected,
        path: &Path,
    ) -> Result<(), ConvertError> {
        let (url, events) = (self.remote.url(file), &self.remote.net.events);
        let unwritable = |error| ConvertError::io(self.folder.display(), unwritable(error));
        // A blob is named by its hash. Without one from the Hub it gets a shorter name, which is
        // never mistaken for a hash.
        let name = expected.hash.clone().unwrap_or_else(|| sha256(url.as_bytes())[..32].to_owned());
        let locks =
            self.folder.with_file_name(".locks").join(self.folder.file_name().unwrap_or_default());
        let blob = self.folder.join("blobs").join(&name);
        for folder in [Some(locks.as_path()), blob.parent(), path.parent()].into_iter().flatten() {
            fs::create_dir_all(folder).map_err(unwritable)?;
        }
        let mut lock = File::create(locks.join(format!("{name}.lock"))).map_err(unwritable)?;
        if lock.try_lock().is_err() {
            let message = format!("Waiting for another process, which is downloading {url}");
            events.notice(NoticeKind::Waiting, message);
            lock = on_thread(move || lock.lock().map(|()| lock))
                .await
                .flatten()
                .map_err(unwritable)?;
            if is_intact(path, file) {
                return Ok(());
            }
        }
        if !is_intact(&blob, file) {
            self.download(file, expected, &blob).await?;
        }
        let _ = fs::remove_file(path);
        let target = format!("{}blobs/{name}", "../".repeat(2 + file.matches('/').count()));
        let linked = link(&target, path).or_else(|_| fs::rename(&blob, path));
        drop(lock);
        linked.map_err(unwritable)
    }

    /// Downloads `file` to `blob`, which appears only when it is whole and checked.
    async fn download(
        &self,
        file: &str,
        expected: &Expected,
        blob: &Path,
    ) -> Result<(), ConvertError> {
        let (url, events) = (self.remote.url(file), &self.remote.net.events);
        let path = blob.with_added_extension("incomplete");
        let unwritable = |error| ConvertError::io(path.display(), unwritable(error));
        let total = expected.size.unwrap_or(0);
        let missing = total.saturating_sub(path.metadata().map_or(0, |found| found.len()));
        if let Some(free) = free_bytes(blob).filter(|&free| free < missing) {
            return Err(no_room(blob.display(), missing, free, CURE));
        }
        if total >= NOTABLE_BYTES {
            events.notice(NoticeKind::Info, format!("Downloading {url} ({})", size(total)));
        }
        let on_bytes = |have| {
            if total >= NOTABLE_BYTES {
                events.progress(Phase::Fetch(file.to_owned()), have, total);
            }
        };
        let opened =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let opened = OpenFile { path: path.clone(), file: Mutex::new(opened.map_err(unwritable)?) };
        let mut partial = Partial { opened, on_bytes: &on_bytes };
        let downloaded = self.remote.download(file, expected, &mut partial).await;
        let has_bytes = partial.length() > 0;
        let synced = partial.file().and_then(|file| file.sync_all());
        drop(partial);
        match downloaded {
            Ok(()) => synced.and_then(|()| fs::rename(&path, blob)).map_err(unwritable),
            Err(error) if has_bytes => {
                let reason = self.remote.explain(&error);
                Err(ConvertError::io(
                    url,
                    format!("{reason}; what has arrived is kept for the next run"),
                ))
            }
            Err(error) => {
                let _ = fs::remove_file(&path);
                Err(self.remote.failure(file, &error))
            }
        }
    }
}

impl Repository for Snapshot {
    fn location(&self) -> String {
        self.remote.id.clone()
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        match self.fetch(file).await? {
            Some(folder) => folder.read(file).await,
            None => Ok(None),
        }
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        let missing =
            || ConvertError::MissingFile { repository: self.location(), file: file.to_owned() };
        self.fetch(file).await?.ok_or_else(missing)?.read_range(file, offset, length).await
    }
}

/// A download on its way to the disk.
struct Partial<'a> {
    opened: OpenFile,
    on_bytes: &'a dyn Fn(u64),
}

impl Partial<'_> {
    fn file(&mut self) -> io::Result<&mut File> {
        self.opened.file.get_mut().map_err(|_| io::Error::other("a writer panicked"))
    }
}

impl Contents for Partial<'_> {
    fn length(&self) -> u64 {
        self.opened.length()
    }

    fn piece(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.opened.piece(offset, length)
    }
}

impl Destination for Partial<'_> {
    async fn put(&mut self, offset: u64, bytes: &[u8]) -> Result<(), NetError> {
        let written = self.file().and_then(|file| write_from(file, offset, bytes));
        written.map_err(|error| {
            NetError::Fatal(format!("{}: {}", self.opened.path.display(), unwritable(error)))
        })?;
        (self.on_bytes)(offset + bytes.len() as u64);
        Ok(())
    }
}

fn unwritable(error: io::Error) -> String {
    format!("it cannot be written: {error}; {CURE}")
}

/// Whether `path` has the hash that its blob is named by, or without one the format of `file`.
fn is_intact(path: &Path, file: &str) -> bool {
    let blob = fs::read_link(path).unwrap_or_else(|_| path.to_owned());
    let hash = blob.file_name().and_then(|name| name.to_str()).filter(|name| is_hash(name));
    let expected = Expected { size: None, hash: hash.map(str::to_owned) };
    OpenFile::open(path).is_ok_and(|opened| is_sound(file, &opened, &expected))
}

#[cfg(unix)]
use std::os::unix::fs::symlink as link;

/// Windows allows links only in developer mode.
#[cfg(windows)]
fn link(target: &str, path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target.replace('/', "\\"), path)
}

/// Writes a note that saves a request later, so a failure to write it does not matter.
fn remember(path: &Path, text: &str) {
    let _ = path.parent().map(fs::create_dir_all);
    let _ = fs::write(path, text);
}

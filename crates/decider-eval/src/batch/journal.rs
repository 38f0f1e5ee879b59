//! An output file that an interrupted run can continue.
//!
//! `OUT.progress` says how many rows and bytes of `OUT` are safely on disk. The next run cuts
//! `OUT` back to that, so no row is lost or doubled however the last one ended.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::hash::hex;
use crate::rows::Row;

const FORMAT_VERSION: u32 = 1;
const SAVE_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    format_version: u32,
    /// A hash of the model, the questions and the flags.
    job: String,
    rows: u64,
    bad_rows: u64,
    bytes: u64,
    /// A hash of the input rows that have been answered.
    input: String,
}

/// An output file that a later run can continue, with no row lost or doubled.
///
/// Until the run is finished, `OUT.progress` lies beside the file and says how much of it is sound.
pub struct Journal {
    progress: Progress,
    out: File,
    path: PathBuf,
    input: Sha256,
    saved: Instant,
}

impl Journal {
    /// Refuses to replace a finished output without `force`. [`open`](Self::open) checks this too;
    /// call it earlier so that the refusal does not wait for a model to load.
    pub fn check(path: &Path, force: bool) -> Result<(), Error> {
        let holds_data = path.metadata().is_ok_and(|found| found.len() > 0);
        if holds_data && !force && !progress_path(path).exists() {
            return Err(Error::OutputExists { path: path.to_owned() });
        }
        Ok(())
    }

    /// The files that a run writes beside its output at `path`.
    pub fn companions(path: &Path) -> [PathBuf; 2] {
        [progress_path(path), path.with_added_extension("progress.new")]
    }

    /// Whether `path` holds an interrupted run that begins with `header`. An empty header never
    /// matches.
    pub fn began_with(path: &Path, header: &[u8]) -> bool {
        let mut start = vec![0; header.len()];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        !header.is_empty() && read.is_ok() && start == header && progress_path(path).exists()
    }

    /// Continues the run that wrote `path`, skipping its rows in `rows`; or starts one, with `header`.
    /// Only a run of the same [`job`](super::Layout::job) is continued, and none with `force`.
    pub fn open(
        path: &Path,
        job: String,
        force: bool,
        header: &[u8],
        rows: &mut impl Iterator<Item = Result<Row, Error>>,
    ) -> Result<Self, Error> {
        let cannot = || Error::io(format!("cannot write {}", path.display()));
        let mut out = open_locked(path)?;
        Self::check(path, force)?;
        if force
            && let Ok(old) = out.metadata()
            && old.len() > 0
        {
            // In `cat FILE | batch --out FILE`, cat is still reading. It can finish if the old file
            // is unlinked, whereas emptying the file would lose its rows.
            let target = fs::canonicalize(path).map_err(cannot())?;
            if fs::remove_file(&target).is_ok() {
                out = open_locked(&target)?;
                // Some file systems have no permissions to set.
                let _ = out.set_permissions(old.permissions());
            }
        }
        let fresh = Progress { format_version: FORMAT_VERSION, job, ..Progress::default() };
        let mut journal = Self {
            progress: fresh,
            out,
            path: path.to_owned(),
            input: Sha256::new(),
            saved: Instant::now(),
        };
        if let Some(saved) = fs::read(progress_path(path)).ok().filter(|_| !force) {
            journal.resume(&saved, rows)?;
        }
        // The progress file is written first, because an output without one counts as finished.
        journal.save().map_err(cannot())?;
        let bytes = journal.progress.bytes;
        journal
            .out
            .set_len(bytes)
            .and_then(|()| journal.out.seek(io::SeekFrom::End(0)))
            .map_err(cannot())?;
        if bytes == 0 {
            journal.write(header)?;
        }
        Ok(journal)
    }

    fn resume(
        &mut self,
        saved: &[u8],
        rows: &mut impl Iterator<Item = Result<Row, Error>>,
    ) -> Result<(), Error> {
        let refusal = |reason| Error::CannotContinue { path: self.path.clone(), reason };
        let saved = serde_json::from_slice::<Progress>(saved)
            .ok()
            .filter(|saved| saved.format_version == FORMAT_VERSION);
        let saved = saved.ok_or_else(|| refusal("its progress file is damaged"))?;
        if saved.job != self.progress.job {
            return Err(refusal("it was begun with another model, other questions or other flags"));
        }
        if self.out.metadata().is_ok_and(|found| found.len() < saved.bytes) {
            return Err(refusal("it is shorter than when it was left"));
        }
        let mut input = Sha256::new();
        for row in rows.take(saved.rows as usize) {
            digest(&mut input, &row?);
        }
        if hex(input.clone()) != saved.input {
            return Err(refusal("the rows that it has answered have changed"));
        }
        (self.input, self.progress) = (input, saved);
        Ok(())
    }

    /// How many rows the output holds, those of earlier runs included.
    pub fn rows(&self) -> u64 {
        self.progress.rows
    }

    /// How many of the output's rows have a fault in place of answers.
    pub fn bad_rows(&self) -> u64 {
        self.progress.bad_rows
    }

    /// Writes `line`, the output for `row`. It is safe on disk after a later checkpoint.
    pub fn append(&mut self, row: &Row, line: &[u8], is_bad: bool) -> Result<(), Error> {
        self.write(line)?;
        digest(&mut self.input, row);
        self.progress.rows += 1;
        self.progress.bad_rows += u64::from(is_bad);
        Ok(())
    }

    /// Syncs the output and saves the progress file, at most twice a second.
    pub fn checkpoint(&mut self) -> Result<(), Error> {
        if self.saved.elapsed() < SAVE_EVERY {
            return Ok(());
        }
        self.save().map_err(|error| self.failure(error))
    }

    /// Marks the output as complete, by removing its progress file.
    pub fn finish(self) -> Result<(), Error> {
        self.out
            .sync_all()
            .and_then(|()| fs::remove_file(progress_path(&self.path)))
            .map_err(|error| self.failure(error))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.out.write_all(bytes).map_err(|error| self.failure(error))?;
        self.progress.bytes += bytes.len() as u64;
        Ok(())
    }

    fn save(&mut self) -> io::Result<()> {
        self.out.sync_data()?;
        self.progress.input = hex(self.input.clone());
        let [path, staged] = Self::companions(&self.path);
        let mut file = File::create(&staged)?;
        file.write_all(&serde_json::to_vec(&self.progress)?)?;
        file.sync_all()?;
        self.saved = Instant::now();
        fs::rename(staged, path)
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::io(format!(
            "cannot write {} (the same command will continue it)",
            self.path.display()
        ))(error)
    }
}

fn open_locked(path: &Path) -> Result<File, Error> {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let file = file.map_err(Error::io(format!("cannot write {}", path.display())))?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(Error::OutputBusy { path: path.to_owned() }),
        _ => Ok(file),
    }
}

fn progress_path(out: &Path) -> PathBuf {
    out.with_added_extension("progress")
}

fn digest(hasher: &mut Sha256, row: &Row) {
    hasher.update(serde_json::to_vec(&row.fields).unwrap_or_default());
}

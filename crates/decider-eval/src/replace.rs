//! Writing a file that a running program may read at any time.

use std::fs;
use std::path::Path;

use crate::Error;

/// Puts `text` at `path` in one step, so that a reader finds the old file or the new one, whole.
pub fn replace_file(path: &Path, text: &str) -> Result<(), Error> {
    // The process id keeps the staged file from being one of the user's own, or another run's.
    let staged = path.with_added_extension(format!("{}.new", std::process::id()));
    let replaced = fs::write(&staged, text).and_then(|()| fs::rename(staged, path));
    replaced.map_err(Error::io(format!("cannot write {}", path.display())))
}

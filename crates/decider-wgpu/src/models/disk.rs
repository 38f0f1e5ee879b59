//! Room on disk.

use std::fs;
use std::path::Path;

use decider_convert::ConvertError;
use indicatif::DecimalBytes;

/// Fails if the disk that `path` is or will be on has no room for `bytes`.
pub fn require(path: &Path, bytes: u64, advice: &str) -> Result<(), ConvertError> {
    // Some network file systems do not say. The write itself will then.
    match path.ancestors().find_map(|folder| fs4::available_space(folder).ok()) {
        Some(free) if free < bytes => {
            let (needed, free) = (DecimalBytes(bytes), DecimalBytes(free));
            Err(ConvertError::io(
                path.display(),
                format!("{needed} of disk is needed, and {free} is free; {advice}"),
            ))
        }
        _ => Ok(()),
    }
}

/// Bytes of the files under `path`. Links are not followed.
pub fn usage(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| usage(&entry.path()))
            .sum(),
        Ok(found) if found.is_file() => found.len(),
        _ => 0,
    }
}

//! Fetching one file: resumed, verified, and in place only when whole.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use decider_convert::ConvertError;
use decider_model::folder::hex;
use indicatif::{DecimalBytes, ProgressBar};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::disk;
use super::http::{Client, HttpError, header, retrying};
use crate::terminal;

/// Smaller downloads are not announced.
const NOTABLE_BYTES: u64 = 1 << 20;

/// What the Hub says about a file.
pub struct Described {
    pub exists: bool,
    pub commit: Option<String>,
    size: Option<u64>,
    /// The SHA-256 of a large file, or Git's hash of a small one.
    pub hash: Option<String>,
}

pub fn describe(client: &Client, url: &str) -> Result<Described, ConvertError> {
    let ask = || {
        let reply = client.head(url)?;
        let status = reply.status().as_u16();
        let about_the_file =
            header(&reply, "x-error-code").is_none_or(|code| code == "EntryNotFound");
        if status >= 400 && !(status == 404 && about_the_file) {
            return Err(HttpError::status(status));
        }
        let direct = |name: &str| header(&reply, name).filter(|_| reply.status().is_success());
        let etag = header(&reply, "x-linked-etag").or(direct("etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        Ok(Described {
            exists: status != 404,
            commit: header(&reply, "x-repo-commit").map(str::to_owned),
            size: header(&reply, "x-linked-size")
                .or(direct("content-length"))
                .and_then(|size| size.parse().ok()),
            hash: etag.filter(|etag| is_hash(etag)).map(str::to_owned),
        })
    };
    retrying(ask, || 0).map_err(|error| ConvertError::io(url, error))
}

/// The caller holds the lock on `destination`.
pub fn download(
    client: &Client,
    url: &str,
    described: &Described,
    destination: &Path,
) -> Result<(), ConvertError> {
    let partial = destination.with_added_extension("incomplete");
    let on_disk = |error: io::Error| ConvertError::io(partial.display(), error);
    let length = || partial.metadata().map_or(0, |found| found.len());
    let missing = described.size.unwrap_or(0).saturating_sub(length());
    disk::require(destination, missing, "free some, or set HF_HOME to a larger disk")?;

    let mut bar = ProgressBar::hidden();
    if let Some(size) = described.size.filter(|&size| size >= NOTABLE_BYTES) {
        terminal::notice(format!("Downloading {url} ({})", DecimalBytes(size)));
        bar = terminal::progress_bar(url.rsplit('/').next().unwrap_or_default(), size, true);
    }
    // The fault may lie in what an earlier run left, or in one transfer, so there is a second try.
    for _ in 0..2 {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&partial)
            .map_err(on_disk)?;
        retrying(|| resume(client, url, described.size, &mut file, &bar), length).map_err(
            |error| {
                ConvertError::io(url, format!("{error}; what has arrived is kept for the next run"))
            },
        )?;
        file.sync_all().map_err(on_disk)?;
        drop(file);
        if described.size.is_none_or(|size| size == length())
            && described.hash.as_ref().is_none_or(|hash| has_hash(&partial, hash))
        {
            return fs::rename(&partial, destination).map_err(on_disk);
        }
        fs::remove_file(&partial).map_err(on_disk)?;
    }
    Err(ConvertError::io(
        url,
        "twice it came without the size, SHA-256 or Git hash that the Hub lists; check any proxy or mirror",
    ))
}

/// Appends what `file` still lacks.
fn resume(
    client: &Client,
    url: &str,
    size: Option<u64>,
    file: &mut File,
    bar: &ProgressBar,
) -> Result<(), HttpError> {
    let length = file.metadata()?.len();
    if size.is_some_and(|size| length >= size) {
        return Ok(());
    }
    let from = if size.is_some() { length } else { 0 };
    let reply = client.get(url, from)?;
    let mut have = match reply.status().as_u16() {
        206 => from,
        200 => 0,
        status => return Err(HttpError::status(status)),
    };
    file.set_len(have)?;
    file.seek(io::SeekFrom::Start(have))?;
    let (mut body, mut buffer) = (reply.into_body().into_reader(), vec![0; 1 << 16]);
    // One read past the size is enough to know that the file is wrong.
    while size.is_none_or(|size| have <= size)
        && let count @ 1.. = body.read(&mut buffer).map_err(HttpError::network)?
    {
        file.write_all(&buffer[..count])?;
        have += count as u64;
        bar.set_position(have);
    }
    if size.is_some_and(|size| have < size) {
        return Err(HttpError::network("the transfer ended early"));
    }
    Ok(())
}

pub fn is_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn has_hash(path: &Path, hash: &str) -> bool {
    fn digest(mut hasher: impl Digest, mut file: File) -> io::Result<String> {
        let mut buffer = vec![0; 1 << 20];
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hex(&hasher.finalize()))
    }
    let found = File::open(path).and_then(|file| match hash.len() {
        40 => digest(Sha1::new_with_prefix(format!("blob {}\0", file.metadata()?.len())), file),
        _ => digest(Sha256::new(), file),
    });
    found.is_ok_and(|found| found.eq_ignore_ascii_case(hash))
}

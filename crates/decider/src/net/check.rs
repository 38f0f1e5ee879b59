//! Whether a downloaded file is the one that was wanted.

use decider_model::folder::hex;
use serde::de::IgnoredAny;
use sha1::Sha1;
use sha2::{Digest, Sha256};

/// A file is hashed in pieces of this size.
const PIECE: u64 = 1 << 20;
/// The largest JSON file that is checked. No configuration or tokenizer is larger.
const MAX_JSON_BYTES: u64 = 1 << 28;

/// A file that may be too large to hold in memory.
pub(crate) trait Contents {
    fn length(&self) -> u64;

    /// `None` if the bytes cannot be read.
    fn piece(&self, offset: u64, length: usize) -> Option<Vec<u8>>;
}

impl Contents for Vec<u8> {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn piece(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.get(usize::try_from(offset).ok()?..)?.get(..length).map(<[u8]>::to_vec)
    }
}

/// What is known of a file before it is fetched.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Expected {
    pub size: Option<u64>,
    /// The SHA-256 of a large file, or Git's hash of a small one.
    pub hash: Option<String>,
}

pub(crate) fn is_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `contents` has the size and hash that are expected. Where no hash is known, it must at
/// least have the format that the name `file` promises.
pub(crate) fn is_sound(file: &str, contents: &impl Contents, expected: &Expected) -> bool {
    let length = contents.length();
    let has_hash = |hash: &String| {
        let found = match hash.len() {
            40 => digest(Sha1::new_with_prefix(format!("blob {length}\0")), contents),
            _ => digest(Sha256::new(), contents),
        };
        found.is_some_and(|found| found.eq_ignore_ascii_case(hash))
    };
    expected.size.is_none_or(|size| size == length)
        && expected.hash.as_ref().map_or_else(|| has_format(file, contents) == Some(true), has_hash)
}

/// Whether a body that begins with `start` is HTML. A safetensors file may begin with `<` too, but
/// its header's length has zero bytes.
pub(super) fn is_web_page(start: &[u8]) -> bool {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    text.starts_with(b"<") && start.len() >= 6 && !start.iter().take(8).any(|&byte| byte == 0)
}

fn digest(mut hasher: impl Digest, contents: &impl Contents) -> Option<String> {
    let length = contents.length();
    for offset in (0..length).step_by(PIECE as usize) {
        hasher.update(contents.piece(offset, PIECE.min(length - offset) as usize)?);
    }
    Some(hex(&hasher.finalize()))
}

fn has_format(file: &str, contents: &impl Contents) -> Option<bool> {
    let length = contents.length();
    let json = |offset: u64, length: u64| {
        contents.piece(offset, Some(length).filter(|&length| length <= MAX_JSON_BYTES)? as usize)
    };
    if file.ends_with(".safetensors") {
        // The header gives each tensor's place, and the last one ends where the file does.
        let header = u64::from_le_bytes(contents.piece(0, 8)?.try_into().ok()?);
        let tensors: serde_json::Map<_, _> = serde_json::from_slice(&json(8, header)?).ok()?;
        let ends = tensors.values().filter_map(|tensor| tensor["data_offsets"][1].as_u64());
        Some((8 + header).checked_add(ends.max().unwrap_or(0)) == Some(length))
    } else if file.ends_with(".json") {
        let text = json(0, length)?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        Some(serde_json::from_slice::<IgnoredAny>(text).is_ok())
    } else {
        Some(!is_web_page(&contents.piece(0, length.min(1024) as usize)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_gits_or_sha_256() {
        // From `git hash-object` and `sha256sum`.
        for hash in [
            "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f",
            "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD",
        ] {
            let expected = Expected { size: None, hash: Some(hash.to_owned()) };
            assert!(is_sound("a.json", &b"abc".to_vec(), &expected));
            assert!(!is_sound("a.json", &b"abd".to_vec(), &expected));
        }
    }

    #[test]
    fn without_a_hash_a_file_must_have_its_format() {
        // A header of 60 bytes makes the file begin with `<`.
        let header = format!("{:60}", r#"{"t":{"data_offsets":[0,4]}}"#);
        let tensors = [&60_u64.to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
        let page = b"\n<!doctype html><p>Sign in";
        assert!(is_web_page(page) && !is_web_page(&tensors));
        let is_sound = |file, bytes: &[u8]| is_sound(file, &bytes.to_vec(), &Expected::default());
        assert!(is_sound("a.safetensors", &tensors) && is_sound("a.json", b"{}"));
        assert!(!is_sound("a.safetensors", &tensors[..71]) && !is_sound("a.json", b"{\"a\":"));
        for file in ["a.safetensors", "a.json", "MANIFEST.sha256"] {
            assert!(!is_sound(file, page), "{file}");
        }
    }
}

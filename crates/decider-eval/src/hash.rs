//! SHA-256 as text.

use sha2::{Digest, Sha256};

/// The hash of what `hasher` has read, in lower-case hexadecimal.
pub fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256(text: &str) -> String {
    hex(Sha256::new_with_prefix(text))
}

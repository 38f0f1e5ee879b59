//! Reading a checkpoint's files against its own hashes.

use decider_model::folder::sha256;

use crate::repository::missing;
use crate::{ConvertError, Repository};

pub(super) const HASH_LIST: &str = "MANIFEST.sha256";

/// A repository whose files are compared with the hashes that it lists for them.
pub(super) struct Verified<'a, R> {
    repository: &'a R,
    /// A file, its hash, and where that was listed.
    hashes: Vec<(String, String, &'static str)>,
}

impl<'a, R: Repository> Verified<'a, R> {
    pub async fn open(repository: &'a R) -> Result<Self, ConvertError> {
        let mut files = Self { repository, hashes: Vec::new() };
        if let Some(list) = repository.read(HASH_LIST).await? {
            files.add_list(&String::from_utf8_lossy(&list))?;
        }
        Ok(files)
    }

    pub fn expect(&mut self, file: &str, hash: String, listed_in: &'static str) {
        self.hashes.push((file.to_owned(), hash, listed_in));
    }

    /// Whether `file` is there, whatever it holds.
    pub async fn has(&self, file: &str) -> Result<bool, ConvertError> {
        Ok(self.repository.read(file).await?.is_some())
    }

    /// Adds the hashes of `list`, which is in the format that `sha256sum` prints.
    fn add_list(&mut self, list: &str) -> Result<(), ConvertError> {
        for (number, line) in (1..).zip(list.trim_start_matches('\u{feff}').lines()) {
            match line.trim().split_once(' ') {
                Some((hash, file)) if hash.len() == 64 => {
                    let file = file.trim_start_matches([' ', '*']).trim_start_matches("./");
                    self.expect(file, hash.to_owned(), HASH_LIST);
                }
                None if line.trim().is_empty() => {}
                _ => {
                    return Err(ConvertError::malformed(
                        HASH_LIST,
                        format!("line {number} is not a hash and a name"),
                    ));
                }
            }
        }
        Ok(())
    }

    pub async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        let mut listed = self.hashes.iter().filter(|(name, ..)| name == file).peekable();
        let bytes = self.repository.read(file).await?;
        if listed.peek().is_none() {
            return Ok(bytes);
        }
        let found = sha256(bytes.as_ref().ok_or_else(|| missing(self.repository, file))?);
        match listed.find(|(_, expected, _)| !expected.eq_ignore_ascii_case(&found)) {
            Some((file, expected, listed_in)) => Err(ConvertError::HashMismatch {
                file: file.clone(),
                found,
                listed_in: (*listed_in).to_owned(),
                expected: expected.clone(),
            }),
            None => Ok(bytes),
        }
    }

    pub async fn require(&self, file: &str) -> Result<Vec<u8>, ConvertError> {
        self.read(file).await?.ok_or_else(|| missing(self.repository, file))
    }
}

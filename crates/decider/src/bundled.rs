//! Reading a checkpoint that comes with the product, from the program itself or from its assets.

use std::cell::RefCell;

use bytes::Bytes;
use decider_convert::ConvertError;

use crate::cache::{Shelf, Shelved};
use crate::net::Expected;
use crate::place::Surroundings;
use crate::{Starter, StarterFile};

pub(crate) struct Bundled {
    pub name: &'static str,
    checkpoint: Starter,
    around: Surroundings,
    /// The file that is being read in ranges. An asset is fetched whole, so that its hash is checked.
    held: RefCell<Option<(String, Bytes)>>,
}

impl Bundled {
    pub fn new(name: &'static str, checkpoint: &Starter, around: &Surroundings) -> Self {
        Self {
            name,
            checkpoint: checkpoint.clone(),
            around: around.clone(),
            held: RefCell::default(),
        }
    }

    /// The bytes that reading `file` fetches.
    pub fn asset_size(&self, file: &str) -> u64 {
        match self.checkpoint.file(file) {
            Some(StarterFile::Asset { size, .. }) => *size,
            _ => 0,
        }
    }

    pub async fn read(&self, file: &str) -> Result<Option<Bytes>, ConvertError> {
        let Surroundings { net, shelf, meter } = &self.around;
        let (url, size, hash) = match self.checkpoint.file(file) {
            None => return Ok(None),
            Some(StarterFile::Bytes(bytes)) => return Ok(Some(bytes.clone())),
            Some(StarterFile::Asset { url, size, sha256 }) => {
                (url, Some(*size), Some(sha256.clone()))
            }
        };
        // An asset's hash is known, so whatever an earlier try left can be checked.
        let (name, on_bytes) = (Shelf::input_name(url), |added, _| meter.add(added));
        let kept = shelf.read_raw(&name).await.unwrap_or_default();
        meter.add(kept.len());
        let mut shelved = Shelved::new(shelf, Some(&name), kept.into(), &on_bytes);
        match net.download(url, None, (file, &Expected { size, hash }), &mut shelved).await {
            Ok(()) => Ok(Some(shelved.bytes.into())),
            Err(error) => Err(ConvertError::io(url, net.explain(&error))),
        }
    }

    pub async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        let held = self.held.borrow().clone().filter(|(name, _)| name == file);
        let bytes = match held {
            Some((_, bytes)) => bytes,
            None => self.read(file).await?.unwrap_or_default(),
        };
        self.held.replace(Some((file.to_owned(), bytes.clone())));
        let from = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..));
        let range = from.and_then(|rest| rest.get(..length));
        range
            .map(<[u8]>::to_vec)
            .ok_or_else(|| ConvertError::io(file, "it is missing or cut short"))
    }
}

//! Fetching a file or a part of one, resumed wherever it is cut.

use futures_lite::StreamExt;

use super::check::{is_sound, is_web_page};
use super::retry::Retry;
use super::{Contents, Expected, Net, NetError};
use crate::HttpRequest;

/// How many bytes arrive between two writes to a destination.
const STEP: usize = 1 << 19;
/// The limit on a file of unknown size. Such a file is a configuration or a tokenizer, and those
/// are smaller.
const MAX_UNSIZED_BYTES: u64 = 1 << 30;

/// What to fetch.
pub(crate) struct Wanted<'a> {
    pub url: &'a str,
    pub token: Option<&'a str>,
    pub extent: Extent,
}

/// Which bytes of a file.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    /// All of it, with the size that a manifest vouches for.
    Listed(u64),
    /// All of it, with the size that its server claims, if any. Without a size, a transfer that is
    /// cut starts again from the beginning.
    Claimed(Option<u64>),
    Part {
        offset: u64,
        length: u64,
    },
}

impl Extent {
    fn length(self) -> Option<u64> {
        match self {
            Self::Listed(length) | Self::Part { length, .. } => Some(length),
            Self::Claimed(size) => size,
        }
    }

    /// The `Range` for what follows the first `have` bytes.
    fn range(self, have: u64) -> Option<String> {
        match self {
            Self::Part { offset, length } => {
                Some(format!("bytes={}-{}", offset + have, offset + length - 1))
            }
            _ if have == 0 => None,
            Self::Listed(size) => Some(format!("bytes={have}-{}", size - 1)),
            Self::Claimed(_) => Some(format!("bytes={have}-")),
        }
    }
}

/// Where a download goes. What it holds at the start is from an earlier try.
pub(crate) trait Destination: Contents {
    /// Makes `bytes` the contents from `offset` on.
    async fn put(&mut self, offset: u64, bytes: &[u8]) -> Result<(), NetError>;
}

impl Destination for Vec<u8> {
    async fn put(&mut self, offset: u64, bytes: &[u8]) -> Result<(), NetError> {
        self.truncate(offset as usize);
        self.extend_from_slice(bytes);
        Ok(())
    }
}

impl Net {
    /// Fetches the whole of `file`, and leaves nothing in `destination` that fails its check.
    pub async fn download(
        &self,
        url: &str,
        token: Option<&str>,
        (file, expected): (&str, &Expected),
        destination: &mut impl Destination,
    ) -> Result<(), NetError> {
        let wanted = Wanted { url, token, extent: Extent::Claimed(expected.size) };
        self.download_until(&wanted, destination, async |found| is_sound(file, found, expected))
            .await
    }

    /// Like [`download`](Self::download), with the caller's own check.
    pub async fn download_until<D: Destination>(
        &self,
        wanted: &Wanted<'_>,
        destination: &mut D,
        is_sound: impl AsyncFn(&D) -> bool,
    ) -> Result<(), NetError> {
        // The fault may lie in what an earlier run left, or in one transfer, so there is a second try.
        for _ in 0..2 {
            if self.transfer(wanted, destination).await? && is_sound(destination).await {
                return Ok(());
            }
            destination.put(0, &[]).await?;
        }
        Err(NetError::Mismatch)
    }

    /// Adds what `destination` lacks. Returns `false` if the server's file has another length.
    pub async fn transfer(
        &self,
        wanted: &Wanted<'_>,
        destination: &mut impl Destination,
    ) -> Result<bool, NetError> {
        let (mut retry, mut furthest) = (Retry::new(self, wanted.url), destination.length());
        loop {
            let error = match self.attempt(wanted, destination).await {
                Err(NetError::Status(416, _)) => return Ok(false),
                Err(error) => error,
                done => return done,
            };
            if destination.length() > furthest {
                (retry, furthest) = (Retry::new(self, wanted.url), destination.length());
            }
            retry.after(error).await?;
        }
    }

    async fn attempt(
        &self,
        &Wanted { url, token, extent }: &Wanted<'_>,
        destination: &mut impl Destination,
    ) -> Result<bool, NetError> {
        let length = extent.length();
        let mut have = length.map_or(0, |_| destination.length());
        if length.is_some_and(|length| have >= length) {
            return Ok(length == Some(have));
        }
        let (url, token) = (url.to_owned(), token.map(str::to_owned));
        let request = HttpRequest { is_head: false, url, token, range: extent.range(have) };
        let mut reply = self.send(&request).await?;
        let mut next = self.unless_silent(reply.body.try_next()).await??;
        if reply.status == 206 {
            let first = |range: &str| Some(range.get(6..)?.split_once('-')?.0.to_owned());
            let sent = reply.header("content-range").and_then(first);
            if sent.is_some() && sent != request.range.as_deref().map_or(Some("0".into()), first) {
                return Err(NetError::Fatal("the server sent another range than was asked".into()));
            }
        } else if next.as_deref().is_some_and(is_web_page) {
            return Err(NetError::WebPage);
        } else if matches!(extent, Extent::Part { .. }) {
            return Err(NetError::Fatal("the server ignores range requests".to_owned()));
        } else {
            have = 0;
        }

        let (began, mut unwritten, mut cut) = (have, Vec::new(), None);
        while let Some(chunk) = next {
            if have + (unwritten.len() + chunk.len()) as u64 > length.unwrap_or(MAX_UNSIZED_BYTES) {
                return Ok(false);
            }
            unwritten.extend_from_slice(&chunk);
            if unwritten.len() >= STEP {
                destination.put(have, &unwritten).await?;
                have += unwritten.len() as u64;
                unwritten.clear();
            }
            let read = self.unless_silent(reply.body.try_next()).await;
            next = read.and_then(|read| Ok(read?)).unwrap_or_else(|error| {
                cut = Some(error);
                None
            });
        }
        destination.put(have, &unwritten).await?;
        have += unwritten.len() as u64;
        let is_whole = length.is_none_or(|length| have == length);
        match cut {
            Some(error) => Err(error),
            // Where the server gives no length, a cut looks like the end.
            None if !is_whole && have > began && reply.header("content-length").is_none() => {
                Err(NetError::Network("the connection was cut".to_owned()))
            }
            None => Ok(is_whole),
        }
    }
}

//! The client of the Hugging Face Hub: commits, and what the Hub says of a file.

mod ahead;
mod streamed;

use std::rc::Rc;

use decider_convert::ConvertError;
use decider_convert::hub::is_commit;

pub(crate) use streamed::Streamed;

use crate::net::{Destination, Expected, Extent, Net, NetError, Wanted, is_hash, origin};

/// One repository at one revision.
#[derive(Clone)]
pub(crate) struct Remote {
    pub net: Rc<Net>,
    pub id: String,
    /// A commit, unless it is not resolved yet or a mirror does not name commits.
    pub revision: String,
    /// Set if this is a folder on another server than the Hub. `id` is then its URL, and this query
    /// string, which may be empty, is added to each file's URL.
    pub query: Option<String>,
}

/// What the Hub says of a file.
#[derive(Clone, Default)]
pub(crate) struct Described {
    /// The file's size and hash, or `None` if there is no such file.
    pub expected: Option<Expected>,
    pub commit: Option<String>,
    /// The file's ETag or modification time, if the server gives either.
    pub version: Option<String>,
    is_html: bool,
}

impl Remote {
    pub fn new(net: &Rc<Net>, id: &str, revision: &str) -> Self {
        Self { net: Rc::clone(net), id: id.to_owned(), revision: revision.to_owned(), query: None }
    }

    /// The folder that holds the file at `url`. It is sent no token.
    pub fn beside(net: &Rc<Net>, url: &str) -> Self {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        Self { query: Some(query.to_owned()), ..Self::new(net, folder, "") }
    }

    pub fn commit(&self) -> Option<&str> {
        Some(self.revision.as_str()).filter(|revision| is_commit(revision))
    }

    /// Replaces a branch or tag by its commit, so that all files come from one. The Hub names the
    /// commit when it is asked about any file; a mirror may do so only for one of `probes` that exists.
    pub async fn resolved(mut self, probes: &[&str]) -> Result<Self, ConvertError> {
        if self.commit().is_some() {
            return Ok(self);
        }
        for probe in probes {
            let found = self.describe(probe).await?;
            match (found.commit, found.expected) {
                (Some(commit), _) => self.revision = commit,
                (None, Some(_)) if found.is_html => {
                    return Err(self.failure(probe, &NetError::WebPage));
                }
                (None, Some(_)) => {}
                (None, None) => continue,
            }
            return Ok(self);
        }
        Err(self.failure(probes[0], &NetError::Status(404, None)))
    }

    pub async fn describe(&self, file: &str) -> Result<Described, ConvertError> {
        self.require_online()?;
        let url = self.url(file);
        let reply = self.net.head(&url, self.token()).await;
        // For a file that they lack, object stores answer 403 and many sites their front page.
        let may_lack = self.query.is_some() && !file.to_ascii_lowercase().ends_with(".gguf");
        if may_lack && matches!(reply, Err(NetError::Status(403, _))) {
            return Ok(Described::default());
        }
        let reply = reply.map_err(|error| self.failure(file, &error))?;
        let is_html = reply.header("content-type").is_some_and(|it| it.starts_with("text/html"));
        if is_html && reply.status < 300 && self.query.is_some() {
            return match may_lack {
                true => Ok(Described::default()),
                false => Err(self.failure(file, &NetError::WebPage)),
            };
        }
        let exists = reply.status != 404;
        if !exists && reply.header("x-error-code").is_some_and(|code| code != "EntryNotFound") {
            return Err(self.failure(file, &NetError::Status(404, None)));
        }
        // The storage that large files are redirected to has ETags too, but those are not the
        // file's SHA-256 or Git hash.
        let is_direct = reply.status < 300;
        let is_own = is_direct && self.query.is_none() && origin(&reply.url) == origin(&url);
        let etag = reply.header("x-linked-etag").or(reply.header("etag").filter(|_| is_own));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let linked_size = reply.header("x-linked-size").and_then(|size| size.parse().ok());
        Ok(Described {
            expected: exists.then(|| Expected {
                size: linked_size.or(reply.length.filter(|_| is_direct)),
                hash: etag.filter(|etag| is_hash(etag)).map(str::to_owned),
            }),
            commit: reply.header("x-repo-commit").filter(|it| is_commit(it)).map(str::to_owned),
            version: ["x-linked-etag", "etag", "last-modified"]
                .into_iter()
                .find_map(|name| reply.header(name).filter(|_| exists))
                .map(str::to_owned),
            is_html,
        })
    }

    /// Fetches what `destination` lacks of `file`, and checks the whole.
    pub async fn download(
        &self,
        file: &str,
        expected: &Expected,
        destination: &mut impl Destination,
    ) -> Result<(), NetError> {
        self.net.download(&self.url(file), self.token(), (file, expected), destination).await
    }

    pub async fn range(
        &self,
        file: &str,
        offset: u64,
        length: u64,
    ) -> Result<Vec<u8>, ConvertError> {
        self.require_online()?;
        let (url, extent) = (self.url(file), Extent::Part { offset, length });
        let mut bytes = Vec::new();
        // A damaged header can claim any length, so a failure to reserve it is ignored. The
        // server's reply will then be too short.
        let _ = bytes.try_reserve_exact(length as usize);
        match self
            .net
            .transfer(&Wanted { url: &url, token: self.token(), extent }, &mut bytes)
            .await
        {
            Ok(true) => Ok(bytes),
            Ok(false) => Err(ConvertError::io(url, "it does not have the length that it should")),
            Err(error) => Err(self.failure(file, &error)),
        }
    }

    pub fn url(&self, file: &str) -> String {
        if let Some(query) = &self.query {
            return format!("{}{file}{query}", self.id);
        }
        let escape = |byte: u8| match byte {
            _ if byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) => {
                char::from(byte).into()
            }
            _ => format!("%{byte:02X}"),
        };
        let (hub, id) = (self.net.host.hub.trim_end_matches('/'), &self.id);
        let (revision, file) = (self.revision.replace('/', "%2F"), file.bytes().map(escape));
        format!("{hub}/{id}/resolve/{revision}/{}", file.collect::<String>())
    }

    /// The failure to fetch `file`, with what the status means on the Hub.
    pub fn failure(&self, file: &str, error: &NetError) -> ConvertError {
        ConvertError::io(self.url(file), self.explain(error))
    }

    pub fn explain(&self, error: &NetError) -> String {
        let (cures, id) = (&self.net.host.cures, &self.id);
        let advice = match error {
            _ if self.query.is_some() => return self.net.explain(error),
            NetError::Status(401, _) => format!(
                "the model does not exist or is private; check its name, or {}",
                cures.token
            ),
            NetError::Status(403, _) => {
                format!(
                    "access is refused; accept the model's terms on the Hub, and {}",
                    cures.token
                )
            }
            NetError::Status(404, _) => format!(
                "there is no such model, revision or file; check the name, or for a folder write \"./{id}\""
            ),
            NetError::Status(..) if !error.is_retryable() => cures.hub.to_owned(),
            _ => return self.net.explain(error),
        };
        format!("{}: {advice}", self.net.explain(error))
    }

    pub fn require_online(&self) -> Result<(), ConvertError> {
        match self.net.host.offline && self.query.is_none() {
            true => {
                Err(ConvertError::io(&self.id, "it is not in the cache, and HF_HUB_OFFLINE is set"))
            }
            false => Ok(()),
        }
    }

    pub fn token(&self) -> Option<&str> {
        self.net.host.token.as_deref().filter(|_| self.query.is_none())
    }
}

//! Fetching one large file over HTTP: resumed, verified, and in place only when whole.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use decider_convert::ConvertError;
use indicatif::{DecimalBytes, ProgressBar};
use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, RequestBuilder};

use crate::terminal;

/// Tries in a row that may bring no new byte.
const ATTEMPTS: u32 = 3;
/// A transfer is dropped and resumed after this long, which also ends one that has stalled.
const TRANSFER_TIME: Duration = Duration::from_secs(120);
/// Smaller downloads are not announced.
const NOTABLE_BYTES: u64 = 1 << 20;

/// What the Hub says about a file.
pub struct Described {
    pub exists: bool,
    pub commit: Option<String>,
    size: Option<u64>,
    /// Known for large files. Small ones carry Git's hash, and the checkpoint lists its own.
    sha256: Option<String>,
}

pub struct Client {
    agent: Agent,
    token: Option<String>,
}

impl Client {
    pub fn new(token: Option<String>) -> Self {
        #[allow(deprecated, reason = "the alternative needs a far heavier C build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("decider-wgpu/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_recv_response(Some(TRANSFER_TIME))
            .timeout_recv_body(Some(TRANSFER_TIME));
        Self { agent: config.build().into(), token }
    }

    pub fn describe(&self, url: &str) -> Result<Described, ConvertError> {
        // The Hub's own reply has the facts; the storage that it redirects to does not.
        let request = self.authorized(self.agent.head(url)).config().max_redirects(0).build();
        let reply = request
            .call()
            .map_err(|error| ConvertError::io(url, format!("{error}; check the network")))?;
        let header = |name: &str| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
        let direct = |name: &str| header(name).filter(|_| reply.status().is_success());
        let status = reply.status().as_u16();
        if status >= 400 && status != 404 {
            return Err(ConvertError::io(url, explain(status)));
        }
        let etag = header("x-linked-etag")
            .or(direct("etag"))
            .map(|etag| etag.trim_matches('"').to_owned());
        Ok(Described {
            exists: status != 404,
            commit: header("x-repo-commit"),
            size: header("x-linked-size")
                .or(direct("content-length"))
                .and_then(|size| size.parse().ok()),
            sha256: etag.filter(|etag| etag.len() == 64),
        })
    }

    pub fn download(
        &self,
        url: &str,
        described: &Described,
        destination: &Path,
    ) -> Result<(), ConvertError> {
        let name = destination.file_name().unwrap_or_default().to_string_lossy();
        let partial = destination.with_file_name(format!("{name}.incomplete"));
        let on_disk = |error: io::Error| ConvertError::io(partial.display(), error);
        destination.parent().map(fs::create_dir_all).transpose().map_err(on_disk)?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&partial)
            .map_err(on_disk)?;
        file.lock().map_err(on_disk)?;
        if destination.is_file() {
            return Ok(());
        }

        let mut bar = ProgressBar::hidden();
        if let Some(size) = described.size.filter(|&size| size >= NOTABLE_BYTES) {
            terminal::notice(format!("Downloading {url} ({})", DecimalBytes(size)));
            bar = terminal::progress_bar(name.as_ref(), size, true);
        }
        let mut failures = 0;
        loop {
            let before = file.metadata().map_err(on_disk)?.len();
            let Err(error) = self.resume(url, described.size, &mut file, &bar) else { break };
            failures =
                if file.metadata().map_err(on_disk)?.len() > before { 0 } else { failures + 1 };
            if failures == ATTEMPTS {
                return Err(ConvertError::io(
                    url,
                    format!("{error}; run the command again to resume"),
                ));
            }
            std::thread::sleep(Duration::from_millis(250) * failures);
        }

        if !matches(&mut file, described).map_err(on_disk)? {
            let _ = fs::remove_file(&partial);
            return Err(ConvertError::io(
                url,
                "the download does not have the size or SHA-256 that the Hub lists; try again",
            ));
        }
        file.sync_all().and_then(|()| fs::rename(&partial, destination)).map_err(on_disk)
    }

    /// Appends what `file` still lacks.
    fn resume(
        &self,
        url: &str,
        size: Option<u64>,
        file: &mut File,
        bar: &ProgressBar,
    ) -> io::Result<()> {
        let mut have = file.seek(io::SeekFrom::End(0))?;
        if size.is_some_and(|size| have >= size) {
            return Ok(());
        }
        let mut request = self.authorized(self.agent.get(url));
        if have > 0 && size.is_some() {
            request = request.header("range", format!("bytes={have}-"));
        }
        let reply = request.call().map_err(io::Error::other)?;
        match reply.status().as_u16() {
            206 => {}
            200 => have = 0,
            status => return Err(io::Error::other(explain(status))),
        }
        file.set_len(have)?;
        file.seek(io::SeekFrom::Start(have))?;
        bar.set_position(have);
        let mut body = bar.wrap_read(reply.into_body().into_reader());
        io::copy(&mut body, file).map(drop)
    }

    fn authorized(&self, request: RequestBuilder<WithoutBody>) -> RequestBuilder<WithoutBody> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {}", token.trim())),
            None => request,
        }
    }
}

fn matches(file: &mut File, described: &Described) -> io::Result<bool> {
    file.rewind()?;
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 20]);
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        size += count as u64;
    }
    let hash: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(described.size.is_none_or(|listed| listed == size)
        && described.sha256.as_ref().is_none_or(|listed| *listed == hash))
}

fn explain(status: u16) -> String {
    let advice = match status {
        401 => ": the model does not exist or is private; check its name, or set HF_TOKEN",
        403 => ": access is refused; accept the model's terms on the Hub and set HF_TOKEN",
        _ => "",
    };
    format!("HTTP {status}{advice}")
}

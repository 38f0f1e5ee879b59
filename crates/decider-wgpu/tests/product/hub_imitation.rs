//! The Hub on this machine: a micro model under the 2B release's names, commits and file names.
//! As on the real one, small files are redirected within the site, and large ones to storage.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use decider_model::folder::{hex, sha256};
use serde_json::json;
use sha1::{Digest, Sha1};

use crate::sandbox::{QWEN, Sandbox};

pub const RELEASE: &str = "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610";
pub const RELEASE_COMMIT: &str = "216d1ccb46a9e9b036eb9187b248db98480f77d4";
pub const BASE: &str = "Qwen/Qwen3.5-2B-Base";
pub const BASE_COMMIT: &str = "b1485b2fa6dfa1287294f269f5fb618e03d52d7c";
pub const ADAPTER: &str = "adapter_model.safetensors";
pub const PAGE: &str = "<!DOCTYPE html>\n<html><body>Sign in to this network</body></html>\n";
pub const WEIGHTS: &str = "model.safetensors-00001-of-00001.safetensors";

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Mode {
    #[default]
    Sound,
    /// Bodies stop after 100 kB.
    Cutting,
    /// The first body of the weights stops after 100 kB, and ranges are ignored.
    CuttingWithoutRanges,
    /// The weights stop after 100 kB, and from then on storage is down.
    Failing,
    /// Files whose names end like this have a wrong byte.
    Corrupting(&'static str),
    /// One request in seven gets 503.
    Busy,
    /// This status, unless the token is `secret`.
    Closed(u16),
    /// The weights are said to have a petabyte.
    Huge,
}

/// What happens to one request, in place of a sound reply.
pub enum Fault {
    /// This status, with these lines of headers.
    Status(u16, String),
    /// [`PAGE`] with status 200, as from a network that wants its user to sign in.
    WebPage,
    /// The connection is closed without a reply.
    HangUp,
    /// The connection stays open, and nothing is ever sent.
    Silence,
    /// The body stops after this many bytes.
    Cut(usize),
}

/// Given each request's head in lower case, it says what goes wrong, if anything does.
pub type Script = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Hub {
    pub mode: Mode,
    pub script: Option<Script>,
    /// The connections that [`Fault::Silence`] keeps open.
    held: Vec<TcpStream>,
    /// Each request's head, in lower case.
    pub requests: Vec<String>,
}

impl Hub {
    /// How many requests hold all of `words`.
    pub fn count(&self, words: &[&str]) -> usize {
        self.requests.iter().filter(|head| words.iter().all(|word| head.contains(word))).count()
    }
}

/// Moves the fixture to the sandbox's folder `hub`, serves that, and points the binary at it.
pub fn sandbox_with_hub(mode: Mode) -> (Sandbox, Arc<Mutex<Hub>>) {
    let mut sandbox = Sandbox::new();
    publish(&sandbox);
    let [site, storage] = [0, 1].map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let storage_url = format!("http://{}/storage", storage.local_addr().unwrap());
    sandbox.variables = vec![("HF_ENDPOINT", format!("http://{}", site.local_addr().unwrap()))];
    let hub = Arc::new(Mutex::new(Hub { mode, ..Hub::default() }));
    for listener in [site, storage] {
        let (hub, root, storage_url) = (Arc::clone(&hub), sandbox.path("hub"), storage_url.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                respond(stream, &root, &storage_url, &hub);
            }
        });
    }
    (sandbox, hub)
}

fn publish(sandbox: &Sandbox) {
    let config = format!("{QWEN}/strands_decider_config.json");
    sandbox.edit_json(&config, |json| json["base_model"] = json!(BASE));
    let hash = sha256(&fs::read(sandbox.path(&config)).unwrap());
    sandbox.edit_json(&format!("{QWEN}/provenance.json"), |json| {
        json["base_model"] = json!(BASE);
        json["base_model_revision"] = json!(BASE_COMMIT);
        json["hobson_config_sha256"] = json!(hash);
    });
    fs::write(
        sandbox.path(&format!("{QWEN}/MANIFEST.sha256")),
        format!("{hash}  strands_decider_config.json\n"),
    )
    .unwrap();

    let base = sandbox.path("qwen-micro/base");
    let shards =
        [1, 2].map(|shard| fs::read(base.join(format!("model-{shard}-of-2.safetensors"))).unwrap());
    let tensors = shards
        .iter()
        .flat_map(|shard| safetensors::SafeTensors::deserialize(shard).unwrap().tensors());
    fs::write(base.join(WEIGHTS), safetensors::serialize(tensors, None).unwrap()).unwrap();
    sandbox.edit_json("qwen-micro/base/model.safetensors.index.json", |json| {
        json["weight_map"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|file| *file = json!(WEIGHTS));
    });
    for (from, id) in [(sandbox.path(QWEN), RELEASE), (base, BASE)] {
        let to = sandbox.path("hub").join(id);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::rename(from, to).unwrap();
    }
}

fn read_head(stream: &TcpStream) -> String {
    let lines =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

fn respond(mut stream: TcpStream, root: &Path, storage: &str, hub: &Mutex<Hub>) {
    let mut head = read_head(&stream);
    // The imitation also serves as the proxy.
    if head.starts_with("CONNECT") {
        hub.lock().unwrap().requests.push(head.to_lowercase());
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        head = read_head(&stream);
    }
    let Some(path) = head.split(' ').nth(1) else { return };
    let mut hub = hub.lock().unwrap();
    hub.requests.push(head.to_lowercase());
    let fault = hub.script.as_mut().and_then(|script| script(&head.to_lowercase()));
    match fault {
        Some(Fault::HangUp) => return,
        Some(Fault::Silence) => return hub.held.push(stream),
        _ => {}
    }
    let redirected = path.strip_prefix("/storage").or(path.strip_prefix("/api/resolve-cache"));
    let (id, rest) = redirected.unwrap_or(path)[1..].split_once("/resolve/").unwrap();
    let (revision, file) = rest.split_once('/').unwrap();
    let commit = if id == BASE { BASE_COMMIT } else { RELEASE_COMMIT };
    let mut send = |status: u16, headers: String, length: usize, body: &[u8]| {
        let _ = write!(
            stream,
            "HTTP/1.1 {status} -\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n"
        );
        let _ = stream.write_all(if head.starts_with("HEAD") { &[] } else { body });
    };
    let kept = match fault {
        Some(Fault::Status(status, headers)) => return send(status, headers, 0, b""),
        Some(Fault::WebPage) => {
            let headers = "content-type: text/html; charset=utf-8\r\n".to_owned();
            return send(200, headers, PAGE.len(), PAGE.as_bytes());
        }
        Some(Fault::Cut(bytes)) => bytes,
        _ => usize::MAX,
    };

    let missing = |code: &str| format!("x-error-code: {code}NotFound\r\n");
    let facts = format!("x-repo-commit: {commit}\r\n");
    let transfers = hub.count(&["get /storage", WEIGHTS]) * usize::from(file == WEIGHTS);
    let mut body = match (hub.mode, fs::read(root.join(id).join(file))) {
        (Mode::Busy, _) if hub.requests.len() % 7 == 1 => return send(503, String::new(), 0, b""),
        (Mode::Failing, _) if transfers > 1 => return send(500, String::new(), 0, b""),
        (Mode::Closed(status), _) if redirected.is_none() && !head.contains("Bearer secret") => {
            return send(status, String::new(), 0, b"");
        }
        _ if !root.join(id).is_dir() => return send(404, missing("Repo"), 0, b""),
        _ if ![commit, "main"].contains(&revision) => {
            return send(404, missing("Revision"), 0, b"");
        }
        (_, Err(_)) => return send(404, facts + &missing("Entry"), 0, b""),
        (_, Ok(body)) => body,
    };
    let git_hash =
        hex(&Sha1::digest([format!("blob {}\0", body.len()).as_bytes(), &body].concat()));
    let is_large = [".safetensors", ".gguf", ".bpk"].iter().any(|end| file.ends_with(end));
    if redirected.is_none() && is_large {
        let size = if hub.mode == Mode::Huge && file == WEIGHTS {
            10_u64.pow(15)
        } else {
            body.len() as u64
        };
        let linked = format!("x-linked-etag: \"{}\"\r\nx-linked-size: {size}\r\n", sha256(&body));
        return send(302, format!("{facts}{linked}location: {storage}{path}\r\n"), 0, b"");
    } else if redirected.is_none() {
        return send(307, format!("{facts}location: /api/resolve-cache{path}\r\n"), 0, b"");
    }

    let range = range_of(&head, body.len()).filter(|_| hub.mode != Mode::CuttingWithoutRanges);
    if matches!(hub.mode, Mode::Corrupting(end) if file.ends_with(end)) {
        *body.last_mut().unwrap() ^= 1;
    }
    let mut headers = format!("{facts}etag: W/\"{git_hash}\"\r\n");
    if let Some(Range { start, end }) = range {
        headers += &format!("content-range: bytes {start}-{}/{}\r\n", end - 1, body.len());
    }
    let status = if range.is_some() { 206 } else { 200 };
    let body = &body[range.unwrap_or(0..body.len())];
    let is_cut = hub.mode == Mode::Cutting
        || (matches!(hub.mode, Mode::CuttingWithoutRanges | Mode::Failing) && transfers == 1);
    let sent = body.len().min(if is_cut { 100_000 } else { kept });
    send(status, headers, body.len(), &body[..sent]);
}

/// The bytes that a request asks for, of a file that has `length`.
fn range_of(head: &str, length: usize) -> Option<Range<usize>> {
    let range = head.lines().find_map(|line| line.strip_prefix("range: bytes="))?;
    let (first, last) = range.split_once('-')?;
    Some(first.parse().ok()?..last.parse().map_or(length, |last: usize| length.min(last + 1)))
}

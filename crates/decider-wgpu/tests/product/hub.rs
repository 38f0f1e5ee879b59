//! Downloads, from an imitation of the Hub on this machine.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use decider_model::folder::sha256;
use serde_json::json;

use crate::sandbox::{LLAMA, Sandbox};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const MODEL: &str = "llama-micro/decider@main";

#[derive(Clone, Copy, PartialEq, Default)]
enum Mode {
    #[default]
    Sound,
    /// Bodies stop after 100 kB.
    Cutting,
    Corrupting,
    Private,
}

#[derive(Default)]
struct Hub {
    mode: Mode,
    /// Each request's head, in lower case.
    requests: Vec<String>,
}

/// Serves the sandbox's folder `hub` as repositories, and points the binary at it.
fn sandbox_with_hub(mode: Mode) -> (Sandbox, Arc<Mutex<Hub>>) {
    let mut sandbox = Sandbox::new();
    sandbox.edit_json("llama-micro/decider/hobson_config.json", |json| {
        json["base_model"] = json!("llama-micro/base")
    });
    let root = sandbox.path("hub");
    fs::create_dir(&root).unwrap();
    fs::rename(sandbox.path("llama-micro"), root.join("llama-micro")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.variables = vec![("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()))];
    let hub = Arc::new(Mutex::new(Hub { mode, requests: Vec::new() }));
    let shared = Arc::clone(&hub);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            respond(stream, &root, &mut shared.lock().unwrap());
        }
    });
    (sandbox, hub)
}

fn respond(mut stream: TcpStream, root: &std::path::Path, hub: &mut Hub) {
    let lines =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    hub.requests.push(head.to_lowercase());
    let mut words = head.split(' ');
    let (method, (repository, rest)) =
        (words.next().unwrap(), words.next().unwrap().split_once("/resolve/").unwrap());
    let folder = root.join(&repository[1..]);
    let from = head
        .lines()
        .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());

    let mut body = fs::read(folder.join(rest.split_once('/').unwrap().1)).ok();
    let status = match (&body, from) {
        _ if hub.mode == Mode::Private && !head.contains("Bearer secret") => 401,
        (None, _) => 404,
        (_, Some(_)) => 206,
        _ => 200,
    };
    let mut body = body.take().filter(|_| status < 400).unwrap_or_default();
    let commit =
        if folder.is_dir() { format!("x-repo-commit: {COMMIT}\r\n") } else { String::new() };
    let hash = sha256(&body);
    body.drain(..from.unwrap_or(0));
    let length = body.len();
    match hub.mode {
        _ if method == "HEAD" => body.clear(),
        Mode::Cutting => body.truncate(100_000),
        Mode::Corrupting if length > 100_000 => body[99] ^= 1,
        _ => {}
    }
    let _ = write!(
        stream,
        "HTTP/1.1 {status} -\r\n{commit}etag: \"{hash}\"\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
    );
    let _ = stream.write_all(&body);
}

fn local_answer() -> serde_json::Value {
    Sandbox::new().ask(LLAMA).json()
}

#[test]
fn a_hub_id_is_fetched_once_and_then_works_offline() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    assert_eq!(sandbox.ask(MODEL).json(), local_answer());
    assert!(
        sandbox
            .path(&format!("hf/hub/models--llama-micro--base/snapshots/{COMMIT}/model.safetensors"))
            .is_file()
    );

    hub.lock().unwrap().requests.clear();
    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    let manifest = fs::read_to_string(sandbox.convert(MODEL, "q4").join("manifest.json")).unwrap();
    assert_eq!(manifest.matches(COMMIT).count(), 2);
    assert!(hub.lock().unwrap().requests.is_empty());
    sandbox.ask("other/model").failed(1, &["HF_HUB_OFFLINE"]);
}

#[test]
fn a_cut_download_resumes() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Cutting);
    assert_eq!(sandbox.ask(MODEL).json(), local_answer());
    assert!(hub.lock().unwrap().requests.iter().any(|head| head.contains("range: bytes=200000-")));
}

#[test]
fn a_corrupt_download_is_refused_and_not_kept() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Corrupting);
    sandbox.ask(MODEL).failed(1, &["model.safetensors", "SHA-256"]);
    hub.lock().unwrap().mode = Mode::Sound;
    assert_eq!(sandbox.ask(MODEL).json(), local_answer());
}

#[test]
fn refusals_say_what_to_do() {
    let (mut sandbox, _) = sandbox_with_hub(Mode::Private);
    sandbox.ask(MODEL).failed(1, &["401", "HF_TOKEN"]);
    sandbox.variables.push(("HF_TOKEN", "secret".to_owned()));
    sandbox.ask(MODEL).succeeded();
    sandbox.ask("other/model").failed(1, &["other/model", "no such model"]);
    sandbox.ask("other/model@../x").failed(1, &["not a revision"]);
}

#[test]
fn offline_a_missing_tokenizer_is_not_replaced() {
    let (mut sandbox, _) = sandbox_with_hub(Mode::Sound);
    sandbox.ask(MODEL).succeeded();
    for file in ["tokenizer.json", "tokenizer_config.json"] {
        fs::remove_file(
            sandbox.path(&format!("hf/hub/models--llama-micro--decider/snapshots/{COMMIT}/{file}")),
        )
        .unwrap();
    }
    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    sandbox.run(&["convert", MODEL, "--out", "out"]).failed(1, &["not in the cache"]);
}

//! A temporary folder with copies of the fixtures, and the binary confined to it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const QWEN: &str = "qwen-micro/decider";
pub const LLAMA: &str = "llama-micro/decider";

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

pub struct Sandbox {
    root: TempDir,
    pub variables: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    /// The command printed no result, and an error that holds all of `words`.
    #[track_caller]
    pub fn failed(&self, code: i32, words: &[&str]) {
        assert!(self.code == Some(code) && self.stdout.is_empty(), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:?}");
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        copy(&fixtures(), root.path());
        Self { root, variables: vec![("HF_HUB_OFFLINE", "1".to_owned())] }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_decider-wgpu"));
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("HF_") || name.to_lowercase().ends_with("_proxy"))
        {
            command.env_remove(name);
        }
        command.current_dir(self.path("")).args(arguments);
        command
            .env("DECIDER_WGPU_CACHE", self.path("cache"))
            .env("HF_HOME", self.path("hf"))
            .envs(self.variables.clone());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// One yes/no question on the CPU, with JSON output.
    pub fn ask(&self, model: &str) -> Outcome {
        self.run(&[
            "ask", model, "--device", "cpu", "--state", "late", "--noul", "Is it?", "--json",
        ])
    }

    /// Converts `model` into the folder `out`.
    pub fn convert(&self, model: &str, quant: &str) -> PathBuf {
        self.run(&["convert", model, "--out", "out", "--quant", quant, "--force"]).succeeded();
        self.path("out")
    }

    pub fn edit_json(&self, file: &str, edit: impl FnOnce(&mut Value)) {
        let mut json = serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap();
        edit(&mut json);
        fs::write(self.path(file), json.to_string()).unwrap();
    }

    pub fn edit_bytes(&self, file: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(file)).unwrap();
        edit(&mut bytes);
        fs::write(self.path(file), bytes).unwrap();
    }

    pub fn serve(&self, arguments: &[&str]) -> Server {
        let mut command = self.command(&[&["serve", "--port", "0"], arguments].concat());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address = |line: String| {
            line.split(' ').find(|word| word.starts_with("http://")).map(str::to_owned)
        };
        let url = lines
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .find_map(address)
            .expect("the server starts");
        let agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        Server { child, url, agent }
    }
}

pub struct Server {
    pub child: Child,
    pub url: String,
    agent: ureq::Agent,
}

impl Server {
    pub fn get(&self, route: &str) -> (u16, Value) {
        read(self.agent.get(format!("{}{route}", self.url)).call().unwrap())
    }

    pub fn post(&self, body: &str) -> (u16, Value) {
        let request = self.agent.post(format!("{}/v1/systemone", self.url));
        read(request.content_type("application/json").send(body).unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(mut reply: ureq::http::Response<ureq::Body>) -> (u16, Value) {
    (
        reply.status().as_u16(),
        serde_json::from_str(&reply.body_mut().read_to_string().unwrap()).unwrap(),
    )
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

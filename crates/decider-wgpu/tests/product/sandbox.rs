//! A temporary folder with copies of the fixtures, and the binary confined to it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const QWEN: &str = "qwen-micro/decider";
pub const LLAMA: &str = "llama-micro/decider";
pub const VISION: &str = "vision-micro/decider";
/// In the layouts of E2B and E4B, of 12B, and of 26B-A4B.
pub const GEMMAS: [&str; 3] =
    ["gemma-micro/decider", "gemma-unified-micro/decider", "gemma-moe-micro/decider"];
pub const CODES: &str = "codes-micro/decider";

pub const BATCH: [&str; 8] =
    ["batch", QWEN, "--device", "cpu", "--quant", "f32", "--questions", "q.yaml"];

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

pub struct Sandbox {
    root: TempDir,
    /// Whether it has a Hub cache of its own, and none of the user's settings for the network.
    pub confined: bool,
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

    /// Standard output as JSON Lines, whatever the exit code.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        copy(&fixtures(), root.path());
        Self { root, confined: true, variables: vec![("HF_HUB_OFFLINE", "1".to_owned())] }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_decider-wgpu"));
        command.current_dir(self.path("")).args(arguments);
        command.env("DECIDER_WGPU_CACHE", self.path("cache")).env_remove("DECIDER_WGPU_API_KEY");
        if self.confined {
            for (name, _) in std::env::vars().filter(|(name, _)| {
                name.starts_with("HF_")
                    || name.starts_with("HUGGINGFACE_")
                    || name.to_lowercase().ends_with("_proxy")
            }) {
                command.env_remove(name);
            }
            command.env("HF_HOME", self.path("hf"));
        }
        command.envs(self.variables.clone());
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

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// `batch` on the micro model, with the questions in `q.yaml`.
    pub fn batch(&self, input: &str, more: &[&str]) -> Outcome {
        self.run(&[&BATCH[..], &["--input", input], more].concat())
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
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

//! Entry points for `scripts/fuzz`. Each takes any bytes, and may refuse them but not panic.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytes::Bytes;
use decider_convert::{ConvertError, Gguf, LocalRepository, Repository, Sink};
use decider_core::fit::{Fit, Reading};
use decider_core::policy::Rules;
use decider_core::{Image, ManyStates, Picture, Prompter, Question, Request, Window};
use decider_eval::rows::{InputOptions, Rows, StateSource};
use decider_eval::{Asking, QuestionFile};
use decider_model::folder::{FileEntry, LocalFolder, MANIFEST, Manifest, Origin, Source};
use decider_model::{DeviceChoice, Engine, Format, Options};
use futures_lite::future::block_on;

const MODELS: [&str; 2] = ["formats/model", "formats/model-codes"];
const RECORD: &str = "weights-000.bpk";

struct Target {
    name: &'static str,
    /// Whether the input was accepted.
    run: fn(&[u8]) -> bool,
    /// Inputs that are.
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: [Target; 8] = [
    Target { name: "request", run: request, seeds: request_seeds },
    Target { name: "image", run: image, seeds: image_seeds },
    Target {
        name: "manifest",
        run: manifest,
        seeds: || MODELS.map(|model| read(model, MANIFEST)).into(),
    },
    Target { name: "record", run: record, seeds: record_seeds },
    Target { name: "stored", run: stored, seeds: stored_seeds },
    Target { name: "questions", run: questions, seeds: question_seeds },
    Target { name: "table", run: table, seeds: table_seeds },
    Target { name: "gguf", run: gguf, seeds: gguf_seeds },
];

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

fn read(folder: &str, file: &str) -> Vec<u8> {
    fs::read(fixture(folder).join(file)).unwrap()
}

static MANIFESTS: LazyLock<[Manifest; 2]> =
    LazyLock::new(|| MODELS.map(|model| Manifest::parse(&read(model, MANIFEST)).unwrap()));

fn request(body: &[u8]) -> bool {
    static PROMPTERS: LazyLock<[Prompter; 2]> = LazyLock::new(|| {
        [0, 1].map(|at| {
            MANIFESTS[at].config.prompter(&read(MODELS[at], "tokenizer.json"), None).unwrap()
        })
    });
    let many = ManyStates::from_json(body).into_iter().flatten().take(2);
    let mut accepted = false;
    for request in Request::from_json(body).into_iter().chain(many) {
        for (prompter, window) in PROMPTERS.iter().zip([128, 1024]) {
            accepted |= prompter.prompt(&request, &Window::new(window)).is_ok();
        }
    }
    accepted
}

fn request_seeds() -> Vec<Vec<u8>> {
    let recorded = String::from_utf8(read("codes-micro", "answers.jsonl")).unwrap();
    let cases =
        recorded.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let bodies = cases
        .filter(|case| case["status"] == 200)
        .map(|case| case["body"].as_str().unwrap().into());
    let others = [
        r#"{"states": ["a", {"b": [1e3, "\u00e9"]}], "questions": {"q": {"criteria": ["x", "y"]}}}"#,
        r#"{"state": "See A.", "questions": {"q": {"instructions": "A?"}}, "assets": {"A": {"type":
            "image", "data_base64": "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="}}}"#,
    ];
    bodies.chain(others.map(Vec::from)).collect()
}

fn image(file: &[u8]) -> bool {
    let settings = MANIFESTS[0].config.vision.unwrap().settings();
    Image::new(file).and_then(|image| Picture::new(&image, &settings)).is_ok()
}

fn image_seeds() -> Vec<Vec<u8>> {
    let names = [
        "turned-6.png",
        "palette-alpha.png",
        "turned-6.jpg",
        "cmyk.jpg",
        "progressive.jpg",
        "animated.gif",
        "animated-alpha.webp",
        "lossy-alpha.webp",
        "animated-lossy-alpha.webp",
        "turned-by-zipped-profile.png",
    ];
    names.map(|name| read("images", name)).into()
}

/// A folder with one file replaced, and no hash checked.
struct Altered<'a>(LocalFolder, &'a str, Bytes);

impl Source for Altered<'_> {
    async fn read(&self, name: &str) -> Result<Bytes, decider_model::Error> {
        if name == self.1 { Ok(self.2.clone()) } else { self.0.read(name).await }
    }

    async fn read_listed(&self, entry: &FileEntry) -> Result<Bytes, decider_model::Error> {
        self.read(&entry.file).await
    }
}

fn answers(model: &str, file: &str, bytes: Vec<u8>) -> bool {
    let folder = Altered(LocalFolder::new(fixture(model)), file, bytes.into());
    let mut request = Request::new("a", [("q".to_owned(), Question::noul("b"))]);
    let asked = async {
        let mut engine =
            Engine::load(&folder, DeviceChoice::Cpu, Options::default(), &mut drop).await?;
        if file == MANIFEST && engine.manifest().config.vision.is_some() {
            engine.load_vision(&folder, &mut drop).await?;
            request.images.extend(Image::new(read("images", "1x1.png")));
        }
        engine.system_one(&request).await
    };
    block_on(asked).is_ok()
}

fn manifest(text: &[u8]) -> bool {
    let Ok(manifest) = Manifest::parse(text) else { return false };
    let _ =
        (manifest.id(), manifest.release_date(), manifest.accuracy(), manifest.published_check());
    answers(MODELS[usize::from(manifest.config.vision.is_none())], MANIFEST, text.to_vec())
}

/// The input replaces the record's beginning, where its tensors are described.
fn record(start: &[u8]) -> bool {
    static WHOLE: LazyLock<Vec<u8>> = LazyLock::new(|| read(MODELS[0], RECORD));
    answers(MODELS[0], RECORD, [start, WHOLE.get(start.len()..).unwrap_or_default()].concat())
}

fn record_seeds() -> Vec<Vec<u8>> {
    vec![read(MODELS[0], RECORD)[..4096].to_vec()]
}

fn questions(text: &[u8]) -> bool {
    let file = QuestionFile::parse("questions.yaml", text);
    file.is_ok_and(|file| (file.advice(), file.ids().count()).1 > 0)
}

fn question_seeds() -> Vec<Vec<u8>> {
    let merged = b"a: &a {type: choice, instructions: 'x', criteria: [1, b]}\nb: {<<: *a}\n";
    vec![read("../../examples", "questions.yaml"), read("formats", "policy.json"), merged.into()]
}

/// A fit or a policy.
fn stored(text: &[u8]) -> bool {
    let reading = Reading::new(vec![0.0; 3], vec![vec![1.0; 128]]);
    let fit = Fit::parse(text).map(|fit| {
        fit.corrections().values().filter_map(|correction| correction.apply(&reading)).count()
    });
    fit.is_ok() | Rules::parse(text).is_ok()
}

fn stored_seeds() -> Vec<Vec<u8>> {
    ["team.fit", "policy.json", "policy-routes.json"].map(|file| read("formats", file)).into()
}

/// The first byte chooses the file's extension, and whether a column is asked for.
fn table(input: &[u8]) -> bool {
    let Some((&choice, content)) = input.split_first() else { return false };
    let name = ["rows.csv", "rows.json", "rows.jsonl", "rows"][usize::from(choice) % 4];
    let wanted = Vec::from_iter((choice & 4 > 0).then(|| "message".to_owned()));
    let content = std::io::Cursor::new(content.to_vec());
    let Ok(rows) = Rows::new(name, content, &InputOptions::default(), &wanted) else {
        return false;
    };
    let (asking, mut good) = (Asking::new(&rows, &StateSource::Auto, None), 0);
    for row in rows.map_while(Result::ok) {
        let state = asking.state(&row, &[]);
        good += usize::from(state.is_ok() && row.fault.is_none());
    }
    good > 0
}

fn table_seeds() -> Vec<Vec<u8>> {
    let seeds: [&[u8]; 5] = [
        b"\x04Report\r\nid;message\r\n1;\"a \"\"b\"\"\r\nc\"\r\n2;caf\xe9\r\n",
        b"\x00\xff\xfea\0\t\0b\0\n\x001\0\t\x002\0",
        b"\x01[{\"state\": \"a\\\"]\"},\n \"b\", [1]]",
        b"\x02{\"state\": {\"a\": 1}}\n\n{oops\n",
        b"\x03one line\nanother\n",
    ];
    seeds.map(Vec::from).into()
}

/// Each file with its decider.
const GGUFS: [(&str, &str); 3] = [
    ("qwen-Q8_0.gguf", "qwen-micro/decider"),
    ("wide-Q4_0.gguf", "gguf"),
    ("llama-F16.gguf", "llama-micro/decider"),
];

/// One file in memory. As a sink it keeps nothing.
struct Memory(Vec<u8>);

impl Repository for Memory {
    fn location(&self) -> String {
        "memory".to_owned()
    }

    async fn read(&self, _: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        Ok(None)
    }

    /// It panics outside the file, since a header that was accepted must never lead there.
    async fn read_range(&self, _: &str, at: u64, length: usize) -> Result<Vec<u8>, ConvertError> {
        Ok(self.0[at as usize..][..length].to_vec())
    }
}

impl Sink for Memory {
    async fn write(&mut self, _: &str, _: &[u8]) -> Result<(), ConvertError> {
        Ok(())
    }
}

/// The first byte chooses a file, and the rest replaces its beginning. With that byte's highest bit,
/// the file also ends there.
fn gguf(input: &[u8]) -> bool {
    static WHOLE: LazyLock<[Vec<u8>; 3]> =
        LazyLock::new(|| GGUFS.map(|(file, _)| read("gguf", file)));
    let Some((&choice, start)) = input.split_first() else { return false };
    let which = usize::from(choice) % GGUFS.len();
    let rest = WHOLE[which].get(start.len()..).filter(|_| choice < 128).unwrap_or_default();
    let (file, decider) =
        (Memory([start, rest].concat()), LocalRepository::new(fixture(GGUFS[which].1)));
    let converted = async {
        let mut gguf = Gguf::open(&file, "a.gguf", file.0.len() as u64, None).await?;
        let format = gguf.format().unwrap_or(Format::Q8);
        let _ = (gguf.second_rounding(), gguf.estimate(&decider, format).await?);
        let checkpoint = gguf.open_decider(&decider).await?;
        let origin = Origin { repository: "decider".to_owned(), revision: None };
        let mut options = decider_convert::Options::new(origin, format);
        options.gguf = Some(gguf);
        decider_convert::convert(checkpoint, &file, &options, &mut Memory(Vec::new()), &mut drop)
            .await
    };
    block_on(converted).is_ok()
}

fn gguf_seeds() -> Vec<Vec<u8>> {
    let seed = |(choice, (file, _))| [&[choice], &read("gguf", file)[..20_000]].concat();
    (0..).zip(GGUFS).map(seed).collect()
}

/// Otherwise a fuzzer would spend its time at the door.
#[test]
fn each_target_accepts_its_seeds_and_refuses_noise() {
    for Target { name, run, seeds } in TARGETS {
        assert!(seeds().iter().all(|seed| run(seed)) && !run(b"\x01\xff{"), "{name}");
    }
}

/// Hands the target `FUZZ_TARGET` to libFuzzer, with the corpus and the flags in `FUZZ_ARGUMENTS`.
#[cfg(fuzzing)]
#[test]
fn drive() {
    use std::ffi::{CString, c_char, c_int};

    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(
            count: *mut c_int,
            arguments: *mut *const *const c_char,
            run: extern "C" fn(*const u8, usize) -> c_int,
        ) -> c_int;
    }
    static TARGET: LazyLock<Target> = LazyLock::new(|| {
        let name = std::env::var("FUZZ_TARGET").unwrap();
        TARGETS.into_iter().find(|target| target.name == name).expect("a known target")
    });
    extern "C" fn run(bytes: *const u8, length: usize) -> c_int {
        // SAFETY: libFuzzer passes a live buffer of that length.
        (TARGET.run)(unsafe { std::slice::from_raw_parts(bytes, length) });
        0
    }

    // A panic that is caught here would still stop the wasm module.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        report(info);
        std::process::abort();
    }));
    let listed = std::env::var("FUZZ_ARGUMENTS").unwrap();
    let corpus = Path::new(listed.lines().next().unwrap());
    for (number, seed) in (TARGET.seeds)().iter().enumerate().filter(|_| corpus.is_dir()) {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    let words: Vec<_> = ["fuzz"]
        .into_iter()
        .chain(listed.lines())
        .map(|word| CString::new(word).unwrap())
        .collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the arguments outlive the call.
    unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), run) };
}

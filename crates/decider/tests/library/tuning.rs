//! Tuning on this machine's adapter: what is stored, and what later loads do with it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decider::{DeviceChoice, DiskStore, Event, Loader, Phase, Store, Variant};
use decider_model::ModelConfig;
use futures_lite::future::block_on;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Cache(TempDir);

impl Cache {
    fn store(&self) -> DiskStore {
        DiskStore::new(self.0.path().join("models"))
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("models/tuning/tuning.json")
    }

    fn read(&self) -> Value {
        serde_json::from_slice(&fs::read(self.file()).unwrap()).unwrap()
    }

    fn edit(&self, edit: impl FnOnce(&mut Value)) {
        let mut file = self.read();
        edit(&mut file);
        fs::write(self.file(), file.to_string()).unwrap();
    }

    /// Loads one layer of `width` onto the GPU. Returns its kernel, and whether any was tried.
    fn load(&self, width: usize) -> (&'static str, bool) {
        let mut config = ModelConfig::qwen3_5_2b();
        (config.hidden_size, config.intermediate_size) = (width, width);
        config.layer_types.drain(..23);
        (config.num_attention_heads, config.num_key_value_heads) = (1, 1);
        (config.head_dim, config.rotary_dim) = (32, 8);

        let mut loader = Loader::new("starter").unwrap();
        loader.host.store = Ok(Arc::new(self.store()));
        loader.options.device = DeviceChoice::Gpu;
        let events = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&events);
        let loader = loader.on_event(move |event| {
            let is_tuning = matches!(event, Event::Progress { phase: Phase::Tune, .. });
            counted.fetch_add(is_tuning.into(), Ordering::Relaxed);
        });
        let runner = block_on(loader.synthetic(&config)).unwrap();
        assert_eq!(block_on(loader.host.cached()).unwrap_or_default(), []);
        (runner.accelerator().info().variant.unwrap().name(), events.load(Ordering::Relaxed) > 0)
    }
}

const UNTUNED: (&str, bool) = ("rolled-f32", false);

#[test]
fn a_gpu_is_tuned_once_and_again_after_a_crash_a_new_driver_or_damage() {
    let cache = Cache(TempDir::new().unwrap());
    let (kernel, has_tried) = cache.load(512);
    let record = cache.read()["records"][0].take();
    assert!(has_tried && record["kernel"] == kernel && record["trying"].is_null(), "{record}");
    assert!(record["verdicts"][kernel]["flops"].as_f64() > Some(0.0), "{record}");

    cache.edit(|file| file["records"][0]["kernel"] = json!("unrolled-f32"));
    assert_eq!(cache.load(512), ("unrolled-f32", false));

    // While another process holds the lock, its trial is running. Afterwards, it has crashed.
    cache.edit(|file| file["records"][0]["trying"] = json!("unrolled-f16"));
    let lock = block_on(cache.store().lock("tuning", &|| ())).unwrap();
    assert_eq!(cache.load(512), ("unrolled-f32", false));
    drop(lock);
    assert!(cache.load(512).1);
    let verdict = cache.read()["records"][0]["verdicts"]["unrolled-f16"].take();
    assert_eq!(verdict, json!({ "verdict": "crashed", "times": 1 }));

    cache.edit(|file| file["records"][0]["conditions"]["driver"] = json!("an older one"));
    assert!(cache.load(512).1);
    assert_eq!(cache.read()["records"].as_array().unwrap().len(), 2);

    fs::write(cache.file(), b"{\"version\": 1, \"rec\0\xff").unwrap();
    assert!(cache.load(512).1);
    assert_eq!(cache.read()["records"].as_array().unwrap().len(), 1);
}

#[test]
fn nothing_is_tried_for_a_tiny_model_or_where_nothing_can_be_stored() {
    assert_eq!(Variant::DEFAULT.name(), UNTUNED.0);
    let cache = Cache(TempDir::new().unwrap());
    assert_eq!(cache.load(480), UNTUNED);
    assert_eq!(fs::read_dir(cache.0.path()).unwrap().count(), 0);

    // A file in the folder's place stops even a user whom permissions would not.
    fs::write(cache.0.path().join("models"), "").unwrap();
    assert_eq!(cache.load(512), UNTUNED);

    fs::remove_file(cache.0.path().join("models")).unwrap();
    fs::create_dir_all(cache.file().parent().unwrap()).unwrap();
    fs::write(cache.file(), r#"{"version": 2}"#).unwrap();
    assert_eq!((cache.load(512), cache.read()), (UNTUNED, json!({ "version": 2 })));
}

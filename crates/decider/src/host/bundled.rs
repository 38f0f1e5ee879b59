//! The checkpoints that come with the product. A native program holds them, and the npm package
//! gives the wasm module their addresses.

use bytes::Bytes;
use decider_model::folder::sha256;

/// A checkpoint that comes with the product: the starter's, or `mini`'s.
#[derive(Debug, Clone, Default)]
pub struct Starter {
    /// Each file, by its name in the checkpoint.
    pub files: Vec<(String, StarterFile)>,
    /// A fingerprint of the checkpoint, by which the cache notices a new one. By default it is made
    /// from the files' hashes.
    pub stamp: Option<String>,
}

/// A file of such a checkpoint.
#[derive(Debug, Clone)]
pub enum StarterFile {
    /// It is part of the program.
    Bytes(Bytes),
    /// It is fetched when it is needed, so that other models do not pay for it.
    Asset {
        /// Its address.
        url: String,
        /// Its length in bytes.
        size: u64,
        /// Its SHA-256, in lower-case hexadecimal.
        sha256: String,
    },
}

impl Starter {
    pub(crate) fn file(&self, name: &str) -> Option<&StarterFile> {
        self.files.iter().find(|(own, _)| own == name).map(|(_, file)| file)
    }

    pub(crate) fn stamp(&self) -> String {
        let hash = |(_, file): &(_, StarterFile)| match file {
            StarterFile::Bytes(bytes) => sha256(bytes),
            StarterFile::Asset { sha256, .. } => sha256.clone(),
        };
        self.stamp.clone().unwrap_or_else(|| self.files.iter().map(hash).collect())
    }
}

/// The named files of one of this crate's folders.
macro_rules! embedded {
    ($folder:literal: $($file:literal),*) => {{
        #[cfg(not(target_arch = "wasm32"))]
        static FILES: &[(&str, &[u8])] =
            &[$(($file, include_bytes!(concat!("../../", $folder, "/", $file)))),*];
        #[cfg(target_arch = "wasm32")]
        static FILES: &[(&str, &[u8])] = &[];
        let file = |&(name, bytes): &(&str, &'static [u8])| {
            (name.to_owned(), StarterFile::Bytes(Bytes::from_static(bytes)))
        };
        Starter { files: FILES.iter().map(file).collect(), stamp: None }
    }};
}

pub(super) fn starter() -> Starter {
    embedded!("starter":
        "strands_decider_config.json",
        "head.safetensors",
        "lora/adapter_config.json",
        "lora/adapter_model.safetensors"
    )
}

pub(super) fn mini() -> Starter {
    let mut mini = embedded!("mini":
        "MANIFEST.sha256",
        "config.json",
        "sentence_decider_config.json",
        "tokenizer.json",
        "head.safetensors",
        "model.safetensors"
    );
    // The list of hashes stands for all files, so that no start has to hash the weights.
    if let Some(StarterFile::Bytes(list)) = mini.file("MANIFEST.sha256") {
        mini.stamp = Some(sha256(list));
    }
    mini
}

//! `entry.json`, which says what a folder of the cache holds.

use std::collections::BTreeMap;

use decider_model::Format;
use decider_model::folder::{MANIFEST, Manifest, sha256};
use serde::{Deserialize, Serialize};

use crate::{Layout, Store};

pub(super) const ENTRY: &str = "entry.json";
const FORMAT_VERSION: u64 = 1;

/// The converter's version, which is stored with each conversion. Change it when a fix changes the
/// records or the manifest: stored models are then converted again, as soon as their sources can be
/// reached.
pub(crate) const CONVERTER: &str = "0.1.0";

/// The first native caches have this file in place of an entry. Its lines are a version, the
/// checkpoint as `SOURCE@COMMIT`, and then the checkpoint's stamp.
const FIRST_STAMP: &str = "source.stamp";
/// The version that [`FIRST_STAMP`] gives for the converter that entries call `0.1.0`.
const FIRST_STAMP_VERSION: &str = "1.2";

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    format_version: u64,
    /// The model as lists show it.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quant: Option<Format>,
    /// The manifest's text. It is stored once the model has loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    manifest: Option<String>,
    /// The hash of `manifest`, whose temperatures no other file's hash covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    manifest_sha256: Option<String>,
    /// The version of the converter that made `manifest`, while `conversion` describes a newer
    /// converter's unfinished attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    manifest_converter: Option<String>,
    /// A fingerprint of the checkpoint's files, such as their sizes and times, for a checkpoint
    /// that can change under its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// For a converted folder on the Hub, the revision that the manifest is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversion: Option<Attempt>,
}

/// The latest conversion, finished or not.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// The converter's version and the versions of its sources, separated by spaces. An attempt is
    /// resumed only if these are the same.
    pub inputs: String,
    /// The files that are finished, by name.
    pub files: BTreeMap<String, Hashed>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hashed {
    pub size: usize,
    pub sha256: String,
}

impl Entry {
    pub fn new(source: String) -> Self {
        Self { format_version: FORMAT_VERSION, source, ..Self::default() }
    }

    /// Reads the entry of `folder`. Returns `None` if it is missing, damaged or of another format
    /// version.
    pub async fn read(store: &dyn Store, folder: &str) -> Option<Self> {
        match store.read(folder, ENTRY).await {
            Ok(bytes) => serde_json::from_slice::<Self>(&bytes)
                .ok()
                .filter(|entry| entry.format_version == FORMAT_VERSION),
            Err(_) if store.layout() == Layout::ModelFolders => Self::migrated(store, folder).await,
            Err(_) => None,
        }
    }

    async fn migrated(store: &dyn Store, folder: &str) -> Option<Self> {
        let text = async |file| String::from_utf8(store.read(folder, file).await.ok()?.into()).ok();
        let lines = text(FIRST_STAMP).await?;
        let [version, identity, stamp] = lines.splitn(3, '\n').collect::<Vec<_>>()[..] else {
            return None;
        };
        let mut entry = Self::new(identity.rsplit_once('@')?.0.to_owned());
        let converter = if version == FIRST_STAMP_VERSION { "0.1.0" } else { version };
        entry.conversion = Some(Attempt { inputs: converter.to_owned(), ..Attempt::default() });
        let stamp = Some(stamp.to_owned()).filter(|stamp| !stamp.is_empty());
        entry.set_manifest(text(MANIFEST).await.unwrap_or_default(), stamp);
        entry.quant = entry.manifest().map(|(manifest, _)| manifest.quantization.format);
        Some(entry)
    }

    /// The manifest of the model that last loaded, and its text. `None` if there is none, or it is
    /// damaged.
    pub fn manifest(&self) -> Option<(Manifest, &str)> {
        let text = self.manifest.as_deref()?;
        let is_intact = self.manifest_sha256 == Some(sha256(text.as_bytes()));
        Some((Manifest::parse(text.as_bytes()).ok().filter(|_| is_intact)?, text))
    }

    pub fn set_manifest(&mut self, text: String, stamp: Option<String>) {
        self.manifest_sha256 = Some(sha256(text.as_bytes()));
        (self.manifest, self.manifest_converter, self.stamp) = (Some(text), None, stamp);
    }

    /// Whether a conversion into its folder has begun or ended.
    pub fn is_conversion(&self) -> bool {
        self.conversion.is_some() || self.manifest.is_some()
    }

    /// Whether another converter than this release's made the model.
    pub fn is_outdated(&self) -> bool {
        self.converter().is_some_and(|converter| converter != CONVERTER)
    }

    fn converter(&self) -> Option<&str> {
        let latest = || self.conversion.as_ref()?.inputs.split(' ').next();
        self.manifest_converter.as_deref().or_else(latest)
    }

    /// Begins a conversion of `inputs`. If `can_resume`, one that was cut short goes on.
    pub fn begin(&mut self, inputs: &str, can_resume: bool) {
        let inputs = format!("{CONVERTER} {inputs}");
        if self.manifest.is_some() && self.is_outdated() {
            self.manifest_converter = self.converter().map(str::to_owned);
        }
        if !(can_resume && self.conversion.as_ref().is_some_and(|last| last.inputs == inputs)) {
            self.conversion = Some(Attempt { inputs, files: BTreeMap::new() });
        }
    }
}

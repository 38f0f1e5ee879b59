//! Known answers that `verify` compares with: those that others have published for released models,
//! and the reference implementation's for the starter.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Case, Check};
use crate::Format;
use crate::folder::Manifest;

static RELEASES: LazyLock<Vec<Release>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("releases.json")).expect("a test reads this file")
});

/// A model with known answers.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// The name of the release's repository, under any owner.
    name: Option<String>,
    /// The beginning of its adapter's SHA-256, which identifies it in a folder of any name.
    adapter_sha256: String,
    /// The beginning of its head's SHA-256, which identifies it when a GGUF file has the adapter
    /// merged in.
    #[serde(default)]
    head_sha256: Option<String>,
    /// Where the figures are from.
    pub source: String,
    /// The figures.
    pub cases: Vec<Case>,
}

impl Release {
    /// The release of this name or with this adapter.
    pub fn find(name: &str, adapter_sha256: Option<&str>) -> Option<&'static Self> {
        let by_hash = |release: &&Self| {
            adapter_sha256.is_some_and(|hash| hash.starts_with(&release.adapter_sha256))
        };
        let by_name = |release: &&Self| {
            release.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        RELEASES.iter().find(by_hash).or_else(|| RELEASES.iter().find(by_name))
    }

    /// The release that a folder was converted from.
    pub fn of(manifest: &Manifest) -> Option<&'static Self> {
        let by_head = |release: &&Self| {
            let both = release.head_sha256.as_ref().zip(manifest.config.gguf.as_ref());
            both.is_some_and(|(own, gguf)| gguf.head_sha256.starts_with(own))
        };
        let found = || Self::find(manifest.checkpoint.name(), manifest.adapter_sha256.as_deref());
        RELEASES.iter().find(by_head).or_else(found)
    }

    /// Compares the answers that weights in `format` gave to [`cases`](Self::cases).
    pub(super) fn check(&self, found: &[Case], format: Format) -> Check {
        // f32: upstream prints some figures to three digits. q8 and q4: twice the largest error
        // that others report.
        let tolerance = match format {
            Format::F32 => 0.003,
            Format::Q8 => 0.04,
            Format::Q4 => 0.3,
        };
        let source = format!("the figures of {}", self.source);
        Check::compare("published", &self.cases, found, tolerance, &source)
    }
}

#[cfg(test)]
mod tests {
    use decider_core::Request;

    use super::*;

    #[test]
    fn every_release_passes_on_its_own_figures_and_fails_on_one_fault() {
        assert_eq!(RELEASES.len(), 5);
        for release in RELEASES.iter() {
            for case in &release.cases {
                let request = Request::from_json(case.request.as_bytes()).unwrap();
                assert_eq!(request.questions.len(), case.probabilities.len());
                assert!((case.probabilities[0].iter().sum::<f64>() - 1.0).abs() < 0.002);
            }
            let passes = |plant: fn(&mut Case)| {
                let mut found = release.cases.clone();
                plant(found.last_mut().unwrap());
                release.check(&found, Format::F32).passed
            };
            assert_eq!(passes(|_| ()), Some(true));
            let is_counted = release.cases[0].input_tokens > 0;
            assert_eq!(passes(|case| case.input_tokens += 1), Some(!is_counted));
            assert_eq!(passes(|case| case.probabilities[0][1] += 0.004), Some(false));
        }
    }
}

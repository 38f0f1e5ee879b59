//! Whether a converted model, on this device, gives the answers that it should.
//!
//! Two comparisons make a chain: the unquantized model, as the converter ran it, against figures
//! published for a known release; and this device against the converter's run of the stored weights.
//! A version 2 checkpoint brings answers of its own, which this device must give too.

mod agreement;
mod goldens;
mod release;

use decider_core::{Answer, Dialect, Request};
use serde::Serialize;

pub use agreement::Agreement;
pub use goldens::{GOLDENS, text_goldens};
pub use release::Release;

pub use crate::folder::{Case, Probabilities};
use crate::folder::{Manifest, Source};
use crate::{ActivationBits, Engine, Error, Format};

/// How far a device's probabilities may be from the converter's, for f32 and for quantized weights.
/// Each device rounds quantized products differently: to f16 tiles, or to 16-bit activations.
/// Version 2 always gets the wider bound, since its readout rounds to bfloat16.
const FLOAT_TOLERANCE: f64 = 0.002;
const PACKED_TOLERANCE: f64 = 0.02;

/// One thing that was checked.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The check's name: `files`, `device`, `replay`, `published` or `goldens`.
    pub name: &'static str,
    /// Whether it passed, or `None` if there was nothing to check against.
    pub passed: Option<bool>,
    /// What was found, for people.
    pub detail: String,
}

impl Check {
    fn new(name: &'static str, passed: impl Into<Option<bool>>, detail: impl Into<String>) -> Self {
        Self { name, passed: passed.into(), detail: detail.into() }
    }

    fn of_failure(error: &Error) -> Option<Self> {
        let name = match error {
            Error::Damaged { .. } | Error::Unreadable { .. } => "files",
            Error::SelfCheck { .. } => "device",
            _ => return None,
        };
        Some(Self::new(name, false, error.to_string()))
    }

    /// Compares what some model `found` with `expected`, which `source` describes.
    fn compare(
        name: &'static str,
        expected: &[Case],
        found: &[Case],
        tolerance: f64,
        source: &str,
    ) -> Self {
        let miscounted = expected
            .iter()
            .zip(found)
            .find(|(a, b)| ![0, b.input_tokens].contains(&a.input_tokens));
        if let Some((expected, found)) = miscounted {
            let [expected, found] = [expected.input_tokens, found.input_tokens];
            let detail = format!("a prompt has {found} tokens, and {expected} in {source}");
            return Self::new(name, false, detail);
        }
        let Agreement { questions, largest_error, .. } = Agreement::between(expected, found);
        let detail = format!(
            "{questions} answers differ by at most {largest_error:.4} from {source}; {tolerance} is allowed"
        );
        Self::new(name, largest_error <= tolerance, detail)
    }
}

/// The outcome of [`Engine::verify`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether no check failed.
    pub passed: bool,
    /// The checks, in the order of [`Check::name`].
    pub checks: Vec<Check>,
    /// This device's answers against the unquantized model's: the price of quantizing, not a fault.
    pub accuracy: Option<Agreement>,
}

impl Report {
    /// The report on a model that could not be loaded, if its files or the device are the reason.
    pub fn of_failure(error: &Error) -> Option<Self> {
        Some(Self { passed: false, checks: vec![Check::of_failure(error)?], accuracy: None })
    }
}

/// The probabilities of `answer`, in the order of the prompt.
pub fn probabilities(answer: &Answer) -> Vec<f64> {
    answer.probabilities()
}

/// `cases` with the answers of the stored weights in place of the unquantized model's.
fn as_stored(cases: &[Case]) -> Vec<Case> {
    let stored = |case: &Case| Case {
        probabilities: case.quantized.as_ref().unwrap_or(&case.probabilities).clone(),
        ..case.clone()
    };
    cases.iter().map(stored).collect()
}

impl Manifest {
    /// What quantizing did to the answers that the converter recorded, if it recorded any.
    pub fn accuracy(&self) -> Option<Agreement> {
        let quantized = self.evidence.iter().any(|case| case.quantized.is_some());
        quantized.then(|| Agreement::between(&self.evidence, &as_stored(&self.evidence)))
    }

    /// The recorded answers against the published ones, if this is a known release and has them.
    pub fn published_check(&self) -> Option<Check> {
        let release = Release::of(self)?;
        let recorded = |case: &Case| self.evidence.iter().find(|own| own.request == case.request);
        let found: Option<Vec<Case>> = release.cases.iter().map(|c| recorded(c).cloned()).collect();
        let found = found?;
        let exact = release.check(&found, Format::F32);
        // The quantized answers are checked too. The replay only shows that a device repeats them,
        // so it would pass weights that quantizing had ruined.
        let mut stored = release.check(&as_stored(&found), self.quantization.format);
        stored.detail.insert_str(0, "once quantized, ");
        Some(if exact.passed == Some(true) && stored.passed != Some(true) { stored } else { exact })
    }
}

/// Switches an engine from 8-bit to 16-bit activations, and back when dropped, which also covers a
/// cancellation.
struct Precise<'a>(&'a mut Engine);

impl<'a> Precise<'a> {
    fn new(engine: &'a mut Engine) -> Self {
        engine.runner().set_activations(ActivationBits::Sixteen);
        Self(engine)
    }
}

impl Drop for Precise<'_> {
    fn drop(&mut self) {
        self.0.runner().set_activations(ActivationBits::Eight);
    }
}

impl Engine {
    /// Replays the manifest's evidence on this device, and compares a known release with its
    /// published figures. `source` is the engine's folder, from which any goldens are read.
    /// `proceed` is asked between passes whether to go on.
    pub async fn verify(
        &mut self,
        source: &impl Source,
        mut proceed: impl AsyncFnMut() -> bool,
    ) -> Result<Report, Error> {
        let manifest = self.manifest().clone();
        let format = manifest.quantization.format;
        // The tower's files are checked here only if the source has them at hand; otherwise when
        // they are first fetched. The other files were checked when they were loaded.
        let tower = &manifest.vision_records;
        let has_tower = tower.first().is_some_and(|entry| source.hold(&entry.file).is_some());
        let count = manifest.files().count() - if has_tower { 0 } else { tower.len() };
        let mut files = Check::new("files", true, format!("all {count} match their SHA-256"));
        if has_tower && let Err(error) = self.load_vision(source, &mut |_| ()).await {
            files = Check::of_failure(&error).ok_or(error)?;
        }
        let device = match self.gpu_rejected() {
            Some(error) => Check::new("device", false, format!("{error}; the CPU was used")),
            None => {
                Check::new("device", true, format!("{} passed its self-check", self.device().name))
            }
        };

        let found = self.replay(&manifest.evidence, &mut proceed).await?;
        let is_exact =
            format == Format::F32 && !matches!(manifest.config.dialect, Dialect::Codes { .. });
        let tolerance = if is_exact { FLOAT_TOLERANCE } else { PACKED_TOLERANCE };
        let replay = match &as_stored(&manifest.evidence)[..] {
            [] => Check::new("replay", None, "no answers were recorded when it was converted"),
            // The converter recorded with 16-bit activations, so the replay uses those too. The
            // error of 8 bits is reported as accuracy, and the self-check has tested their kernel.
            stored if format == Format::Q4 && self.has_eight_bit_activations() => {
                let precise = Precise::new(self).0.replay(&manifest.evidence, &mut proceed).await?;
                let source = "the converter's record, with activations of 16 bits as there";
                Check::compare("replay", stored, &precise, tolerance, source)
            }
            stored if manifest.config.dialect == Dialect::Sentences => {
                Check::compare("replay", stored, &found, tolerance, "the recorded answers")
            }
            stored => Check::compare("replay", stored, &found, tolerance, "the converter's record"),
        };

        let published = self.verify_published(&mut proceed).await?;

        let mut checks = vec![files, device, replay, published];
        let with_images = self.sees() && checks[0].passed == Some(true);
        checks.extend(self.check_goldens(source, with_images, &mut proceed).await?);
        Ok(Report {
            passed: checks.iter().all(|check| check.passed != Some(false)),
            checks,
            accuracy: (!found.is_empty()).then(|| Agreement::between(&manifest.evidence, &found)),
        })
    }

    /// The comparison of a known release with its published figures: by the converter's record, or
    /// else on this device.
    pub async fn verify_published(
        &mut self,
        proceed: &mut impl AsyncFnMut() -> bool,
    ) -> Result<Check, Error> {
        let manifest = self.manifest();
        // A GGUF file's weights were rounded after merging, whatever they are stored in now.
        let least = if manifest.config.gguf.is_some() { Format::Q8 } else { Format::F32 };
        let format = manifest.quantization.format.max(least);
        Ok(match (manifest.published_check(), Release::of(manifest)) {
            (Some(check), _) => check,
            (None, Some(release)) => {
                release.check(&self.replay(&release.cases, proceed).await?, format)
            }
            (None, None) => Check::new("published", None, "no figures are known for this model"),
        })
    }

    fn has_eight_bit_activations(&mut self) -> bool {
        self.runner().accelerator().activations() == ActivationBits::Eight
    }

    /// `cases` as this engine answers them.
    async fn replay(
        &mut self,
        cases: &[Case],
        proceed: &mut impl AsyncFnMut() -> bool,
    ) -> Result<Vec<Case>, Error> {
        let invalid = |error| Error::InvalidModel(format!("a request of its evidence: {error}"));
        let parse = |case: &Case| Request::from_json(case.request.as_bytes()).map_err(invalid);
        let requests = cases.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        // The evidence was recorded without a fit, so the folder's fit is left out.
        let responses =
            self.start_with(&requests, Default::default()).finish_while(proceed).await?;
        let answered = cases.iter().zip(responses).map(|(case, response)| match response {
            Ok(response) => Ok(Case {
                request: case.request.clone(),
                input_tokens: response.usage.input_tokens,
                probabilities: response.answers.values().map(probabilities).collect(),
                quantized: None,
            }),
            // A missing answer counts as a wrong one, so that it is reported and not raised.
            Err(Error::NonFinite { .. } | Error::Request(_)) => {
                Ok(Case { probabilities: Vec::new(), quantized: None, ..case.clone() })
            }
            Err(error) => Err(error),
        });
        answered.collect()
    }
}

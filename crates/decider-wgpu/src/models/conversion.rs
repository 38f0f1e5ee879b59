//! How a checkpoint is to be converted, and what the user is told while it is.

use std::path::Path;
use std::time::Duration;

use decider_convert::{CalibrationSet, Progress, Stage};
use decider_model::folder::{LocalFolder, Manifest, Method};
use decider_model::verify::Release;
use decider_model::{DeviceChoice, Engine, Format, Options};
use futures_lite::future::block_on;
use indicatif::{HumanDuration, ProgressBar};

use crate::error::Error;
use crate::terminal;

/// A calibration that is shorter than this starts without a word.
const LONG: Duration = Duration::from_secs(10);

pub struct Conversion {
    pub format: Format,
    /// Without one, rounding is to nearest.
    pub calibration: Option<CalibrationSet>,
    /// Whether a model that cannot be calibrated is refused, rather than rounded to nearest.
    pub insists: bool,
    pub evidence: bool,
    pub vision: bool,
    /// Where the model is about to be loaded, and so has to fit.
    pub device: Option<DeviceChoice>,
}

impl Conversion {
    /// By default `q8`; and `q4` is calibrated.
    pub fn new(format: Option<Format>, method: Option<Method>) -> Result<Self, Error> {
        let format = format.unwrap_or(Format::Q8);
        if method == Some(Method::Calibrated) && format != Format::Q4 {
            return Err(Error::Usage(format!("only q4 is calibrated, and --quant is {format}")));
        }
        let calibrated = format == Format::Q4 && method != Some(Method::Nearest);
        Ok(Self {
            format,
            calibration: calibrated.then_some(CalibrationSet::BuiltIn),
            insists: method == Some(Method::Calibrated),
            evidence: true,
            vision: true,
            device: None,
        })
    }
}

/// Shows a bar for each stage, from its first report on: after the bars of any downloads.
pub fn show_progress() -> impl FnMut(Progress) {
    let mut shown: Option<(Stage, ProgressBar)> = None;
    move |Progress { stage, done, total }| {
        shown.take_if(|(earlier, _)| *earlier != stage);
        let begin = || {
            let label = match stage {
                Stage::Calibration { expected } => {
                    if expected >= LONG {
                        terminal::notice(format!(
                            "Calibrating will take about {}. `--method nearest` skips it, and changes more answers.",
                            HumanDuration(expected)
                        ));
                    }
                    "Calibrating"
                }
                Stage::Evidence => "Recording answers",
                _ => "Converting",
            };
            (stage, terminal::progress_bar(label, total, false))
        };
        shown.get_or_insert_with(begin).1.set_position(done);
    }
}

/// Says what quantizing cost, and whether a known release gave its published answers.
pub fn show_evidence(manifest: &Manifest) {
    if let Some(accuracy) = manifest.accuracy() {
        terminal::notice(accuracy);
    }
    match manifest.published_check() {
        Some(check) if check.passed == Some(true) => {
            terminal::notice(format!("As published: {}.", check.detail));
        }
        Some(check) => terminal::notice(format!(
            "\nWARNING: THIS MODEL DOES NOT GIVE ITS PUBLISHED ANSWERS\n{}.\nDo not rely on it. Either its \
             files are not the release's, or decider-wgpu computes it wrongly: please report that.\n",
            check.detail
        )),
        None if Release::of(manifest).is_some() => terminal::notice(
            "WARNING: this release's published requests do not fit its window, so it is unchecked.",
        ),
        None => {}
    }
}

/// Fails unless the model in `folder` gives a sample of the answers that its checkpoint came with.
pub fn replay_sample(folder: &Path, device: DeviceChoice) -> Result<(), Error> {
    let folder = LocalFolder::new(folder);
    let mut engine = block_on(Engine::load(&folder, device, Options::default(), &mut drop))?;
    terminal::notice(match block_on(engine.verify_sample(&folder, async || true))? {
        Some(sample) => format!(
            "On {} of its own golden questions, the mean error is {:.4}. `verify` replays them all.",
            sample.questions, sample.mean_error
        ),
        None => "None of its goldens is text that fits the window, so it is unchecked.".to_owned(),
    });
    Ok(())
}

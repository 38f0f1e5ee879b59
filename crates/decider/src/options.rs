//! What a caller may choose when loading.

use decider_convert::CalibrationSet;
use decider_model::folder::Method;
use decider_model::{DeviceChoice, Format};

use crate::{Error, Tuning};

/// How to get a model and run it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Where to run.
    pub device: DeviceChoice,
    /// The precision that a checkpoint is converted to, by default `q8`. A converted folder must
    /// have it already.
    pub format: Option<Format>,
    /// How weights are rounded. By default `q4` gets GPTQ calibration, where the model allows.
    pub method: Option<Method>,
    /// What becomes of the vision tower.
    pub vision: Vision,
    /// Whether a stored model is used.
    pub cache: CacheMode,
    /// Whether a conversion records some of the model's answers, which `verify` replays. That reads
    /// the base model twice more, so it is left out where the base is not kept.
    pub evidence: bool,
    /// Whether loading ends with a pass, so that the first request is as fast as later ones.
    pub warm_up: bool,
    /// How much is measured to choose the GPU's kernel, and for `auto` the device.
    pub tuning: Tuning,
    /// The engine's options: the window, a pinned kernel, the size of a pass and the states that
    /// are kept. Its `vision` and `memory_bytes` are ignored: they follow from the fields above and
    /// from the host.
    pub engine: decider_model::Options,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceChoice::Auto,
            format: None,
            method: None,
            vision: Vision::OnDemand,
            cache: CacheMode::Use,
            evidence: true,
            warm_up: false,
            tuning: Tuning::Quick,
            engine: decider_model::Options::default(),
        }
    }
}

/// What becomes of a model's vision tower.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vision {
    /// It is converted with the rest, and loaded for the first image.
    OnDemand,
    /// It is loaded with the rest, and a model without one is refused.
    Required,
    /// It is not loaded, and only the native cache, which programs share, converts it. Images are
    /// refused even if storage has the tower, so that a program does not depend on what another
    /// has stored.
    Off,
}

/// Whether a stored model is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheMode {
    /// A stored model is used if it is current.
    Use,
    /// The model's source is asked again, and what has changed is fetched.
    Refresh,
    /// The cache of converted models is neither read nor written.
    Off,
}

/// What to make of a checkpoint.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Conversion {
    /// The precision of the weights.
    pub format: Format,
    /// The sample requests for GPTQ calibration of `q4`. Without them, rounding is to nearest.
    pub calibration: Option<CalibrationSet>,
    /// Whether a model that GPTQ calibration does not support is refused, rather than rounded to
    /// nearest.
    pub must_calibrate: bool,
    /// Whether some of the model's answers are recorded, and a known release's are checked.
    pub evidence: bool,
    /// Whether the vision tower is converted too, if the base model has one.
    pub vision: bool,
}

impl Conversion {
    /// A conversion that records answers for `verify` and includes the vision tower. The format is
    /// `q8` by default, and `q4` gets GPTQ calibration by default.
    pub fn new(format: Option<Format>, method: Option<Method>) -> Result<Self, Error> {
        let format = format.unwrap_or(Format::Q8);
        let must_calibrate = method == Some(Method::Calibrated);
        if must_calibrate && format != Format::Q4 {
            let reason = format!("only q4 is calibrated, and the precision is {format}");
            return Err(Error::InvalidOption(reason));
        }
        let calibrates = format == Format::Q4 && method != Some(Method::Nearest);
        let calibration = calibrates.then_some(CalibrationSet::BuiltIn);
        Ok(Self { format, calibration, must_calibrate, evidence: true, vision: true })
    }
}

impl Options {
    pub(crate) fn conversion(&self) -> Result<Conversion, Error> {
        let (evidence, vision) = (self.evidence, self.vision != Vision::Off);
        Ok(Conversion { evidence, vision, ..Conversion::new(self.format, self.method)? })
    }
}

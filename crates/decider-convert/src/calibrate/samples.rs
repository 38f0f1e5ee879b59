//! From the requests of a GPTQ calibration to its prompts.

use decider_core::{Prompt, Prompter, Window};
use decider_model::ModelConfig;
use decider_model::stepwise::Prompts;

use crate::{CalibrationSet, ConvertError, base_config, prompts, recipe};

/// The fewest requests that GPTQ calibration takes.
pub const MIN_CALIBRATION_REQUESTS: usize = 8;
/// The most tokens that GPTQ calibration takes. Time and memory grow with them.
pub const MAX_CALIBRATION_TOKENS: usize = 65_536;

/// The budget of the sensitivity probes, in tokens times weights. Each of their tokens goes through
/// the model some fifteen times, so a large model gets few: 750 for the 2B.
const PROBE_WORK: u64 = 1_400_000_000_000;
const MAX_PROBE_TOKENS: u64 = 2500;
const MIN_PROBES: usize = 2;
/// At most one request in this many is held out as a sensitivity probe.
const PROBE_SPACING: usize = 4;

/// The prompts that GPTQ is fitted to, and the held-out probes that measure each tensor's
/// sensitivity.
pub(crate) struct Samples {
    pub(super) fitted: Prompts,
    pub(super) probes: Prompts,
}

impl Samples {
    pub fn new(
        set: &CalibrationSet,
        config: &ModelConfig,
        prompter: &Prompter,
        window: &Window,
    ) -> Result<Self, ConvertError> {
        if !recipe::calibrates(config) {
            let feature = format!("calibrated rounding of {}", config.torso().name());
            return Err(ConvertError::unsupported(base_config::FILE, feature));
        }
        let mut built_in;
        let requests = match set {
            CalibrationSet::Own(requests) => requests,
            CalibrationSet::BuiltIn => {
                built_in = prompts::built_in_calibration();
                built_in.retain(|request| prompter.prompt(request, window).is_ok());
                &built_in
            }
        };
        if requests.len() < MIN_CALIBRATION_REQUESTS {
            let (found, needed) = (requests.len(), MIN_CALIBRATION_REQUESTS);
            return Err(ConvertError::Calibration(format!(
                "it has {found} requests; {needed} are needed"
            )));
        }
        let length = |prompt: &Prompt| prompt.usage().input_tokens;
        let (mut prompts, mut tokens) = (Vec::new(), 0);
        for (number, request) in (1..).zip(requests) {
            if !request.images.is_empty() {
                return Err(ConvertError::Calibration(format!("request {number} has an image")));
            }
            let prompt = prompter
                .prompt(request, window)
                .map_err(|error| ConvertError::Calibration(format!("request {number}: {error}")))?;
            tokens += length(&prompt);
            if tokens > MAX_CALIBRATION_TOKENS {
                return Err(ConvertError::Calibration(format!(
                    "it may have {MAX_CALIBRATION_TOKENS} tokens, which its first {} requests fill",
                    number - 1
                )));
            }
            prompts.push(prompt);
        }

        // Gemma's per-layer table is half of its weights but is only looked up, so it adds no work.
        let table = recipe::per_layer_embedding(config).map_or(0, |table| table.values());
        let weights = recipe::weights(config) - table;
        let mut room = (PROBE_WORK / weights).min(MAX_PROBE_TOKENS) as usize;
        let spaced = (0..prompts.len()).step_by((tokens / room.max(1)).max(PROBE_SPACING));
        let fits =
            |&at: &usize| room.checked_sub(length(&prompts[at])).map(|left| room = left).is_some();
        let mut chosen: Vec<usize> = spaced.filter(fits).collect();
        if chosen.len() < MIN_PROBES {
            chosen = (0..prompts.len()).collect();
            chosen.sort_by_key(|&at| length(&prompts[at]));
            chosen.truncate(MIN_PROBES);
        }
        let side = |probing: bool| {
            let own = prompts.iter().enumerate().filter(|(at, _)| chosen.contains(at) == probing);
            Prompts::of(own.map(|(_, prompt)| prompt), config)
        };
        Ok(Self { fitted: side(false), probes: side(true) })
    }
}

//! What a generation of checkpoints expects: its prompt and its readout.

use serde::{Deserialize, Serialize};

use crate::plan::Mask;

/// The contract between a checkpoint and the engine.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dialect {
    /// Version 1: options are numbered, and a pointer head compares each option's last token with
    /// the prompt's.
    #[default]
    Pointer,
    /// Version 2: options have codes, and the prompt's last token gives a logit for each code.
    Codes {
        /// What surrounds the state and the question.
        prompt: Template,
        /// The soft cap: a tanh keeps each logit's magnitude below this value.
        final_logit_softcapping: f32,
    },
    /// A sentence encoder: the state's windows, the questions and the options are separate texts,
    /// and a head compares their mean-pooled hidden states.
    Sentences,
}

/// The wrapper of a version 2 prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Template {
    /// The question is followed by `<answer>`.
    #[serde(rename = "strands-plain")]
    Plain,
    /// The state and the question are one turn of a chat.
    #[serde(rename = "strands-chat")]
    Chat,
}

impl Dialect {
    /// The mask that the published checkpoints of this dialect were trained under. The engine
    /// takes its mask from the model's torso instead.
    pub fn mask(self) -> Mask {
        if self == Self::Pointer { Mask::Causal } else { Mask::PrefixBidirectional }
    }
}

/// The codes of a version 2 question's options, in order: spreadsheet columns from `A` to `IV`,
/// without `GZ`, which is two tokens.
pub fn option_codes() -> impl Iterator<Item = String> {
    let pairs = ('A'..='I').flat_map(|first| ('A'..='Z').map(move |last| format!("{first}{last}")));
    let columns = ('A'..='Z').map(String::from).chain(pairs);
    columns.filter(|code| code != "GZ").take(crate::limits::MAX_OPTIONS)
}

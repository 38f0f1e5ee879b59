//! What ends a run ([`Error`]), what spoils one row ([`Fault`]), and what is only reported
//! ([`Notice`]).

use std::path::PathBuf;
use std::{fmt, io};

const WHERE_LABELS_GO: &str =
    "labels go in a column named after the question, or in one that --label QUESTION=COLUMN names";
const UNSEEN_ROWS: &str = "give it other rows; or, unless it was distilled, name the model with \
                           --fit and give it all of the fit's rows, which are then cross-validated; \
                           if their labels have changed, fit again";

/// Why a run cannot go on, or cannot be trusted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{action}: {source}")]
    Io {
        /// What failed, such as "cannot read rows.csv".
        action: String,
        /// The system's reason.
        source: io::Error,
    },
    /// A file of questions or rows cannot be understood.
    #[error("{}: {reason}", path.display())]
    InvalidFile {
        /// The file's name.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A row's label or saved answers would make every figure wrong, so the row is not just left out.
    #[error("line {line}: {reason}")]
    InvalidRow {
        /// Where the row begins, from 1.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// There is no question file, and the first row has no questions of its own.
    #[error("line {line} holds no request; add --questions FILE")]
    NoRequest {
        /// Where the row begins, from 1.
        line: usize,
    },
    /// There is nothing to measure.
    #[error("the input has no rows")]
    NoRows,
    /// The labels were not found.
    #[error("none of the {rows} rows has both a label and an answer; {WHERE_LABELS_GO}")]
    NoLabels {
        /// How many rows were read.
        rows: usize,
    },
    /// [`Labels`](crate::Labels) names a question for which no row has a label.
    #[error("a flag names {question:?}, which is no question with labels")]
    UnlabelledQuestion {
        /// The name as it was given.
        question: String,
    },
    /// No row has the label that is said to mean yes, so it is probably misspelt.
    #[error("no row has the label {label:?} of --yes {question}")]
    UnusedYes {
        /// The question's name.
        question: String,
        /// The label.
        label: String,
    },
    /// [`Aims`](crate::policy::Aims) names a question that is not in the file.
    #[error("a flag names {question:?}, which is not a question")]
    UnknownQuestion {
        /// The name as it was given.
        question: String,
    },
    /// [`Aims`](crate::policy::Aims) names an option that its question lacks.
    #[error("{option:?} is no option of {question:?}: they are {options:?}")]
    UnknownOption {
        /// The question's name.
        question: String,
        /// The option as it was given.
        option: String,
        /// The question's options.
        options: Vec<String>,
    },
    /// A policy holds for one model, and it is not known which one answered.
    #[error("the saved answers have no model_id, which a policy needs; save them with `batch`")]
    NoModelId,
    /// Every answer to a question comes from a fit that has learned from that very row.
    #[error("the fit has learned from every row that is labelled for {question:?}; {UNSEEN_ROWS}")]
    OnlySeenRows {
        /// The question's name.
        question: String,
    },
    /// The output holds a finished run, or something else.
    #[error("{} exists; add --force to replace it", path.display())]
    OutputExists {
        /// The output file.
        path: PathBuf,
    },
    /// Another process has locked the output.
    #[error("another run is writing {}", path.display())]
    OutputBusy {
        /// The output file.
        path: PathBuf,
    },
    /// The output holds an interrupted run that this one does not match.
    #[error("{} cannot be continued: {reason}; add --force to start again", path.display())]
    CannotContinue {
        /// The output file.
        path: PathBuf,
        /// What differs.
        reason: &'static str,
    },
    /// The run finished, but some rows were bad.
    #[error("{bad} of {rows} rows were bad")]
    BadRows {
        /// How many rows had a [`Fault`].
        bad: u64,
        /// How many rows were read.
        rows: u64,
    },
}

impl Error {
    /// Whether the options or the files that they name must change before another try can begin.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Io { .. } | Self::BadRows { .. })
    }

    pub(crate) fn io(action: String) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, source }
    }
}

/// Why one row has no answers. The other rows are answered all the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// A stable name for the kind of fault: `invalid_row`, or the code of the model's error.
    pub code: &'static str,
    /// The cause, for a person to read.
    pub message: String,
}

impl Fault {
    pub(crate) fn invalid_row(message: String) -> Self {
        Self { code: "invalid_row", message }
    }
}

/// The text of a setting, such as an objective or a template, cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) &'static str);

/// Something that a user should be told, although the run goes on. It may quote the input, control
/// characters included.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A guess about the input, which an option can overrule.
    Assumed(String),
    /// A bad row is not measured.
    LeftOut {
        /// Where the row begins, from 1.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A question is not measured, since no row has a label for it.
    Unlabelled {
        /// The question's name.
        question: String,
    },
    /// Some answers are not measured, since they come from a fit that has learned from their rows.
    SeenByFit {
        /// The question's name.
        question: String,
        /// How many rows are left out of it.
        rows: usize,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Assumed(text) => write!(formatter, "note: {text}"),
            Self::LeftOut { line, reason } => {
                write!(formatter, "line {line} is left out: {reason}")
            }
            Self::SeenByFit { question, rows } => write!(
                formatter,
                "note: {rows} rows are left out of {question:?}, because the fit has learned from them"
            ),
            Self::Unlabelled { question } => {
                write!(formatter, "warning: no row has a label for {question:?}; {WHERE_LABELS_GO}")
            }
        }
    }
}

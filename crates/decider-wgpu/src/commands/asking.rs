//! The arguments that `batch`, `eval`, `fit` and `tune` share: what to ask about each row.

use std::fs;
use std::path::{Path, PathBuf};

use decider::{Decider, Options};
use decider_eval::rows::{self, Encoding, InputOptions, Rows, StateSource, Template};
use decider_eval::{Notice, QuestionFile};

use super::ModelArgs;
use crate::error::Error;
use crate::terminal::{self, printable};

/// How many bad rows are named on standard error. The rest are only counted.
pub const NAMED_FAULTS: usize = 10;

#[derive(clap::Args)]
#[group(multiple = false)]
struct StateArgs {
    /// The column or field that holds the state.
    #[arg(long, value_name = "COLUMN")]
    state_column: Option<String>,
    /// The state as text with columns in braces, such as 'Subject: {subject}'. {{ and }} are braces.
    #[arg(long, value_name = "TEXT")]
    template: Option<Template>,
    /// The whole row is the state. The default, except for plain lines and JSON rows with a `state`.
    #[arg(long)]
    whole_row: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// With commas, semicolons, tabs or bars.
    Csv,
    Tsv,
    /// One JSON value a line.
    Jsonl,
    /// One JSON array.
    Json,
    /// One text a line.
    Lines,
}

impl From<Format> for rows::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Csv => Self::Csv,
            Format::Tsv => Self::Tsv,
            Format::Jsonl => Self::Jsonl,
            Format::Json => Self::Json,
            Format::Lines => Self::Lines,
        }
    }
}

#[derive(clap::Args)]
struct InputArgs {
    /// The input's format [default: by its extension or its first lines].
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The character between a table's columns [default: the one that fits].
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The table has no header. Its columns are then called 1, 2, 3 and so on.
    #[arg(long)]
    no_header: bool,
    /// The input's encoding, such as shift_jis [default: UTF-8, UTF-16 with a BOM, or
    /// Windows-1252].
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
}

#[derive(clap::Args)]
pub struct AskingArgs {
    /// Questions by name, in JSON or YAML. Without it, each row must hold a whole request, or
    /// the questions are those of --policy or --fit.
    #[arg(long, value_name = "FILE")]
    pub questions: Option<PathBuf>,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    input: InputArgs,
    /// Take a row that does not fit the model's window for a bad one, instead of cutting it.
    #[arg(long)]
    pub strict_window: bool,
    /// Give no advice on the questions.
    #[arg(long)]
    no_advice: bool,
}

impl AskingArgs {
    pub fn questions(&self) -> Result<Option<QuestionFile>, Error> {
        let file = self.questions.as_deref().map(QuestionFile::read).transpose()?;
        let advice = file.iter().filter(|_| !self.no_advice).flat_map(QuestionFile::advice);
        advice.for_each(|text| {
            terminal::notice(format!("advice: {} (--no-advice hides this)", printable(&text)))
        });
        Ok(file)
    }

    /// Loads the model. With `warm_up`, the first row is answered as fast as the others.
    pub fn start(&self, model: &ModelArgs, warm_up: bool) -> Result<Decider, Error> {
        let mut options = Options::default();
        (options.warm_up, options.engine.strict_window) = (warm_up, self.strict_window);
        // A state seldom comes twice, so caching states would only cost memory and time. A cache of
        // one byte holds none, whereas zero would also stop `mini` from caching the shared options.
        options.engine.runner.cache_bytes = 1;
        model.start(options)
    }

    pub fn state(&self) -> StateSource {
        match &self.state {
            StateArgs { state_column: Some(name), .. } => StateSource::Column(name.clone()),
            StateArgs { template: Some(template), .. } => StateSource::Template(template.clone()),
            StateArgs { whole_row: true, .. } => StateSource::WholeRow,
            _ => StateSource::Auto,
        }
    }

    /// Opens `input`. If it is a table, it must have the state's columns and `other_columns`.
    pub fn open<'a>(
        &self,
        input: &Path,
        other_columns: impl IntoIterator<Item = &'a String>,
    ) -> Result<Rows, Error> {
        let mut options = InputOptions::default();
        options.format = self.input.format.map(Into::into);
        options.delimiter = self.input.delimiter;
        options.no_header = self.input.no_header;
        options.encoding = self.input.encoding;
        let mut wanted = self.state().columns();
        wanted.extend(other_columns.into_iter().cloned());
        Ok(Rows::open(input, &options, &wanted)?)
    }
}

/// Refuses an output that is no regular file or has no folder to go in, before any work is done.
pub fn check_output(out: &Path) -> Result<(), Error> {
    let lacks_folder =
        out.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir());
    let reason = match fs::canonicalize(out) {
        Ok(out) if !out.is_file() => "it is not a regular file",
        Err(_) if lacks_folder => "there is no such folder",
        _ => return Ok(()),
    };
    Err(Error::Usage(format!("cannot write {}: {reason}", out.display())))
}

pub fn show(notice: &Notice) {
    terminal::notice(printable(&notice.to_string()));
}

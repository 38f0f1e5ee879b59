//! The arguments that `batch`, `eval` and `tune` share: what to ask about each row.

use std::fs;
use std::path::{Path, PathBuf};

use decider_core::{Json, Request};
use decider_model::{Engine, Options};

use super::ModelArgs;
use crate::error::Error;
use crate::questions::QuestionFile;
use crate::rows::{InputArgs, Row, StateArgs, is_request};
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct AskingArgs {
    /// Questions by name, in JSON or YAML. Without it, each row must hold a whole request.
    #[arg(long, value_name = "FILE")]
    pub questions: Option<PathBuf>,
    #[command(flatten)]
    pub state: StateArgs,
    #[command(flatten)]
    pub input: InputArgs,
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

    pub fn load(&self, model: &ModelArgs) -> Result<Engine, Error> {
        let mut options = Options::default();
        options.strict_window = self.strict_window;
        // A state seldom comes twice, and keeping each would cost memory and time.
        options.runner.cache_bytes = 0;
        model.load(options)
    }

    pub fn request(
        &self,
        row: &Row,
        in_table: bool,
        questions: Option<&QuestionFile>,
        hidden: &[String],
    ) -> Result<Request, String> {
        match &row.fault {
            Some(fault) => Err(fault.clone()),
            None => self.state.request(&row.fields, in_table, questions, hidden),
        }
    }

    /// Refuses a file with nothing to ask, and says so when the model is shown several columns
    /// although nobody asked for that.
    pub fn check_first(
        &self,
        row: &Row,
        in_table: bool,
        questions: Option<&QuestionFile>,
        hidden: &[String],
    ) -> Result<(), Error> {
        if questions.is_none() && !is_request(&row.fields) {
            return Err(Error::Usage(format!(
                "line {} holds no request; add --questions FILE",
                row.line
            )));
        }
        if !self.state.is_chosen()
            && (in_table || !row.fields.contains_key("state"))
            && let Ok(Json::Object(shown)) = self.state.state(&row.fields, in_table, hidden)
        {
            let names: Vec<_> = shown.keys().collect();
            terminal::notice(format!(
                "note: the state is the whole row, {names:?}; --state-column chooses one column"
            ));
        }
        if let Some(field) = self.state.ignored_attachment(&row.fields, in_table) {
            terminal::notice(format!(
                "note: {field:?} is not shown to the model as a picture; for that, give the rows a `state` and choose no column"
            ));
        }
        Ok(())
    }

    /// Refuses an output that would replace `input` or the questions, or that has no folder to go in.
    pub fn check_output(&self, out: &Path, input: &PathBuf) -> Result<(), Error> {
        let refusal =
            |reason: &str| Err(Error::Usage(format!("cannot write {}: {reason}", out.display())));
        let mut inputs = self.questions.iter().chain([input]).flat_map(fs::canonicalize);
        match fs::canonicalize(out) {
            Ok(out) if inputs.any(|input| input == out) => refusal("it is an input"),
            Ok(out) if !out.is_file() => refusal("it is not a regular file"),
            Err(_)
                if out
                    .parent()
                    .is_some_and(|folder| folder != Path::new("") && !folder.is_dir()) =>
            {
                refusal("there is no such folder")
            }
            _ => Ok(()),
        }
    }
}

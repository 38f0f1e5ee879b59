//! `--fit` and `--policy`, for every command that answers.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use decider::{Decider, Fit, Policy, Question, StoredError};
use decider_core::stored::MAX_STORED_BYTES;
use decider_eval::QuestionFile;
use decider_eval::rows::Row;
use indexmap::IndexMap;

use crate::error::Error;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct FitArgs {
    /// Correct the answers with this file, which `fit` made for the same model.
    #[arg(long, value_name = "FILE")]
    fit: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct AdjustingArgs {
    #[command(flatten)]
    fit: FitArgs,
    /// Apply the thresholds in this file, which `tune` made.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

/// The fit and the policy. They are read before the model is loaded, so a bad one is refused at
/// once.
#[derive(Default)]
pub struct Adjusting {
    pub fit: Option<Fit>,
    pub policy: Option<Policy>,
}

impl FitArgs {
    pub fn read(&self) -> Result<Adjusting, Error> {
        let fit = self.fit.as_deref().map(|path| read(path, Fit::parse)).transpose()?;
        Ok(Adjusting { fit, policy: None })
    }
}

impl AdjustingArgs {
    pub fn read(&self) -> Result<Adjusting, Error> {
        let mut adjusting = self.fit.read()?;
        adjusting.policy =
            self.policy.as_deref().map(|path| read(path, Policy::parse)).transpose()?;
        Ok(adjusting)
    }
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, StoredError>) -> Result<T, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_STORED_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::io(format!("cannot read {}", path.display())))?;
    parse(&bytes).map_err(|error| Error::Usage(format!("{}: {error}", path.display())))
}

impl Adjusting {
    /// The questions of the policy, or else of the fit, for a command that was given none.
    pub fn own_questions(&self) -> Option<QuestionFile> {
        let of_policy = self.policy.as_ref().map(|policy| &policy.wire);
        QuestionFile::from_wire(of_policy.or(self.fit.as_ref().map(Fit::wire))?.clone()).ok()
    }

    /// What to ask about a file's rows: the questions that were `given`, or else the policy's or
    /// the fit's. `None` if none were given and the `first` row holds a whole request.
    pub fn questions(
        &self,
        given: Option<QuestionFile>,
        first: Option<&Row>,
    ) -> Result<Option<QuestionFile>, Error> {
        let file =
            given.or_else(|| self.own_questions().filter(|_| !first.is_some_and(Row::is_request)));
        file.iter().try_for_each(|file| self.check(&file.questions))?;
        Ok(file)
    }

    /// Why the policy could not decide on the questions `asked`, if it could not.
    pub fn obstacle(&self, asked: &IndexMap<String, Question>) -> Option<String> {
        let policy = self.policy.as_ref()?;
        let of_rules = policy.rules.iter().map(|rule| &rule.question);
        let mut needed = of_rules.chain(policy.routes.iter().map(|route| &route.question));
        let name = needed.find(|name| !policy.covers(name, asked))?;
        Some(format!(
            "the policy's thresholds are for its own question {name:?}, which is not asked in that \
             wording; give no questions, and the policy's are asked"
        ))
    }

    /// Refuses `asked` if the policy could not decide on them, and warns of a correction that would
    /// go unused because its question is worded otherwise.
    pub fn check(&self, asked: &IndexMap<String, Question>) -> Result<(), Error> {
        if let Some(reason) = self.obstacle(asked) {
            return Err(Error::Usage(reason));
        }
        let Some(fit) = &self.fit else { return Ok(()) };
        let is_used = |correction| {
            let mut found = asked.iter().filter_map(|(name, question)| fit.find(name, question));
            found.any(|(_, own)| own == correction)
        };
        let unused = fit.corrections().iter().filter(|(_, correction)| !is_used(*correction));
        let unused: Vec<_> = unused.map(|(name, _)| name).collect();
        let is_idle = unused.len() == fit.corrections().len();
        for name in unused.into_iter().filter(|name| is_idle || asked.contains_key(*name)) {
            terminal::notice(printable(&format!(
                "warning: the fit corrects {name:?} only in the wording that it was made with, \
                 which is not asked"
            )));
        }
        Ok(())
    }

    /// `decider` with the fit, in place of any in its folder, and with the policy.
    pub fn apply(&self, mut decider: Decider) -> Result<Decider, Error> {
        if let Some(fit) = &self.fit {
            decider = decider.with_fit(fit.clone())?;
        }
        self.warn_unless_tuned_on(&decider.description().id);
        Ok(decider.with_policy(self.policy.clone()))
    }

    pub fn warn_unless_tuned_on(&self, model_id: &str) {
        if let Some(warning) = self.policy.as_ref().and_then(|policy| policy.warning_for(model_id))
        {
            terminal::notice(format!("warning: {}", printable(&warning)));
        }
    }
}

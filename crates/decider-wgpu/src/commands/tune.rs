//! `tune`.

use std::fs;
use std::path::{Path, PathBuf};

use decider_core::QuestionKind;

use super::collect::{SourceArgs, collect};
use crate::error::Error;
use crate::evaluation::labels::assignment;
use crate::evaluation::metrics::Estimate;
use crate::evaluation::policy::{FORMAT_VERSION, Policy};
use crate::evaluation::thresholds::Objective;
use crate::evaluation::{decimal, subject};
use crate::questions::{QuestionFile, options};
use crate::terminal::{self, printable};

/// An objective, and the question that it is for if not for all.
type Aim = (Option<String>, Objective);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// What the upper threshold is for: f1, precision=0.9, recall=0.9 or cost=FALSE_ALARM,MISS
    /// [default: f1]. With QUESTION: before it, it is for that question alone. May be repeated.
    #[arg(long, value_name = "OBJECTIVE", value_parser = aim)]
    act: Vec<Aim>,
    /// Likewise for the lower threshold [default: recall=0.9].
    #[arg(long, value_name = "OBJECTIVE", value_parser = aim)]
    note: Vec<Aim>,
    /// Watch only this option of the question, such as grounded=false [default: true, or every option]. May be repeated.
    #[arg(long, value_name = "QUESTION=OPTION", value_parser = assignment)]
    option: Vec<(String, String)>,
    /// Write the policy here.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the policy instead of a table.
    #[arg(long)]
    json: bool,
}

fn aim(text: &str) -> Result<Aim, &'static str> {
    match text.rsplit_once(':') {
        Some((question, objective)) if objective.parse::<Objective>().is_ok() => {
            Ok((Some(question.to_owned()), objective.parse()?))
        }
        _ => Ok((None, text.parse()?)),
    }
}

/// A flag may name one wording, or the subject of several.
fn names(named: &str, question: &str) -> bool {
    named == question || named == subject(question)
}

pub fn run(args: &Args) -> Result<(), Error> {
    let SourceArgs { input, asking, .. } = &args.source;
    args.out.as_ref().map(|out| asking.check_output(out, input)).transpose()?;
    let file = asking
        .questions()?
        .ok_or(Error::Usage("a policy holds its questions; add --questions FILE".to_owned()))?;
    check_names(args, &file)?;
    let collected = collect(&args.source, Some(&file))?;
    if collected.model.id.is_none() {
        return Err(Error::Usage(
            "the saved answers have no model_id, which a policy needs; save them with `batch`"
                .to_owned(),
        ));
    }

    let mut policy = Policy {
        format_version: FORMAT_VERSION,
        model: &collected.model,
        questions: &file.wire,
        options: file.questions.iter().map(|(name, question)| (name, options(question))).collect(),
        rules: Vec::new(),
        warnings: Vec::new(),
    };
    for series in &collected.series {
        let question = &series.question;
        let objective = |aims: &[Aim], default| {
            let own = aims
                .iter()
                .rfind(|(named, _)| named.as_ref().is_some_and(|named| names(named, question)));
            own.or(aims.iter().rfind(|(named, _)| named.is_none()))
                .map_or(default, |&(_, objective)| objective)
        };
        let objectives =
            [objective(&args.act, Objective::F1), objective(&args.note, Objective::Recall(0.9))];
        let watched: Vec<_> = args
            .option
            .iter()
            .filter(|(named, _)| names(named, question))
            .map(|(_, option)| option)
            .collect();
        for (index, option) in series.samples[0].options.iter().enumerate() {
            let by_default = series.kind != QuestionKind::Noul || index == 1;
            if watched.contains(&option) || (watched.is_empty() && by_default) {
                policy.tune(series, index, objectives);
            }
        }
    }

    if args.json { terminal::print_json(&policy) } else { terminal::print(&table(&policy)) }?;
    policy
        .warnings
        .iter()
        .for_each(|warning| terminal::notice(format!("warning: {}", printable(warning))));
    if policy.rules.iter().all(|rule| rule.act.is_none()) {
        return Err(Error::NoPolicy);
    }
    if let Some(out) = &args.out {
        write(&policy, out).map_err(Error::io(format!("cannot write {}", out.display())))?;
    }
    collected.verdict()
}

fn check_names(args: &Args, file: &QuestionFile) -> Result<(), Error> {
    let aimed =
        args.act.iter().chain(&args.note).filter_map(|(named, _)| Some((named.as_ref()?, None)));
    for (named, option) in
        aimed.chain(args.option.iter().map(|(named, option)| (named, Some(option))))
    {
        let Some((_, question)) =
            file.questions.iter().find(|(question, _)| names(named, question))
        else {
            return Err(Error::Usage(format!("a flag names {named:?}, which is not a question")));
        };
        if let Some(option) = option.filter(|option| !options(question).contains(option)) {
            return Err(Error::Usage(format!(
                "{option:?} is no option of {named:?}: they are {:?}",
                options(question)
            )));
        }
    }
    Ok(())
}

/// A running gate may read the file at any time, so it is replaced in one step.
fn write(policy: &Policy, out: &Path) -> std::io::Result<()> {
    let staged = out.with_added_extension("new");
    fs::write(&staged, serde_json::to_string_pretty(policy)? + "\n")?;
    fs::rename(staged, out)
}

fn table(policy: &Policy) -> String {
    let share = |share: Option<Estimate>| {
        share.map_or("-".to_owned(), |Estimate { value, low, high }| {
            format!("{value:.2} ({low:.2}-{high:.2})")
        })
    };
    let rows = policy.rules.iter().flat_map(|rule| {
        rule.tiers.iter().zip([rule.act, rule.note]).map(|(tier, threshold)| {
            vec![
                rule.name.clone(),
                format!("{}/{}", rule.positives, rule.positives + rule.negatives),
                tier.tier.to_owned(),
                tier.objective.clone(),
                threshold.map_or("never".to_owned(), |threshold| threshold.to_string()),
                share(tier.held_out.precision),
                share(tier.held_out.recall),
                decimal(tier.held_out.f1),
                decimal(tier.held_out.cost_per_row),
            ]
        })
    });
    let heads = [
        "rule",
        "rows",
        "tier",
        "objective",
        "threshold",
        "precision",
        "recall",
        "F1",
        "cost a row",
    ];
    format!(
        "{}\n\nThe figures are on held-out rows, in five folds. The thresholds are fitted on all rows.",
        terminal::table(&heads, rows)
    )
}

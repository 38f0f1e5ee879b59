//! `tune`.

use std::path::PathBuf;

use decider_eval::metrics::Estimate;
use decider_eval::policy::{Aim, Aims, Policy};
use decider_eval::report::decimal;

use super::collect::{SourceArgs, assignment, collect};
use crate::error::Error;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// What the upper threshold is for: f1, precision=0.9, recall=0.9 or cost=FALSE_ALARM,MISS
    /// [default: f1]. With QUESTION: before it, it is for that question alone. May be repeated.
    #[arg(long, value_name = "OBJECTIVE")]
    act: Vec<Aim>,
    /// Likewise for the lower threshold [default: recall=0.9].
    #[arg(long, value_name = "OBJECTIVE")]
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

pub fn run(args: &Args) -> Result<(), Error> {
    let SourceArgs { input, asking, .. } = &args.source;
    args.out.as_ref().map(|out| asking.check_output(out, input)).transpose()?;
    let file = asking
        .questions()?
        .ok_or(Error::Usage("a policy holds its questions; add --questions FILE".to_owned()))?;
    let mut aims = Aims::default();
    (aims.act, aims.note, aims.options) =
        (args.act.clone(), args.note.clone(), args.option.clone());
    aims.check(&file)?;
    let collected = collect(&args.source, Some(&file))?;
    let policy = Policy::fit(&collected, &file, &aims)?;

    if args.json { terminal::print_json(&policy) } else { terminal::print(&table(&policy)) }?;
    policy
        .warnings
        .iter()
        .for_each(|warning| terminal::notice(format!("warning: {}", printable(warning))));
    if policy.rules.iter().all(|rule| rule.act.is_none()) {
        return Err(Error::NoPolicy);
    }
    if let Some(out) = &args.out {
        policy.save(out)?;
    }
    Ok(collected.verdict()?)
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

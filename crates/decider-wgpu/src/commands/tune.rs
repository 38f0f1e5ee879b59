//! `tune`.

use std::path::PathBuf;

use decider::Question;
use decider_eval::metrics::Estimate;
use decider_eval::policy::{Aim, Aims, Policy, Route, RouteAim, spell_threshold};
use decider_eval::report::decimal;

use super::adjusting::FitArgs;
use super::asking::check_output;
use super::collect::{SourceArgs, Table, assignment, collect};
use crate::error::Error;
use crate::terminal::{self, printable};

const ROUTE_HINT: &str = "note: each option of a choice has thresholds of its own, so a rule may fire for another option than the answer; to take the top option when it is sure enough, use --route accuracy=0.9";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    fit: FitArgs,
    /// Take a choice's top option from the probability at which it is this often right, and leave the
    /// rest to a person: accuracy=0.9. With QUESTION: before it, it is for that question alone. May be repeated.
    #[arg(long, value_name = "ACCURACY")]
    route: Vec<RouteAim>,
    /// What the upper threshold is for: f1, precision=0.9, recall=0.9 or cost=FALSE_ALARM,MISS
    /// [default: f1]. With QUESTION: before it, it is for that question alone. May be repeated.
    #[arg(long, value_name = "OBJECTIVE")]
    act: Vec<Aim>,
    /// What the lower threshold is for, in the same forms as --act [default: recall=0.9].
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
    let adjusting = args.fit.read()?;
    args.out.as_deref().map(check_output).transpose()?;
    let file = adjusting
        .questions(args.source.asking.questions()?, None)?
        .ok_or(Error::Usage("a policy holds its questions; add --questions FILE".to_owned()))?;
    let mut aims = Aims::default();
    (aims.act, aims.note, aims.options) =
        (args.act.clone(), args.note.clone(), args.option.clone());
    aims.routes.clone_from(&args.route);
    aims.check(&file)?;
    let collected = collect(&args.source, &Table::read(&args.source)?, Some(&file), &adjusting)?;
    let policy = Policy::fit(&collected, &file, &aims)?;

    if args.json { terminal::print_json(&policy) } else { terminal::print(&table(&policy)) }?;
    policy
        .warnings
        .iter()
        .for_each(|warning| terminal::notice(format!("warning: {}", printable(warning))));
    let has_a_rule_each = |(name, question): (&String, &Question)| {
        matches!(question, Question::Choice { criteria, .. } if criteria.len() > 2)
            && policy.routes.iter().all(|route| route.question != *name)
    };
    if args.option.is_empty() && file.questions.iter().any(has_a_rule_each) {
        terminal::notice(ROUTE_HINT);
    }
    let of_routes = policy.routes.iter().map(|route| route.threshold);
    if policy.rules.iter().map(|rule| rule.act).chain(of_routes).all(|own| own.is_none()) {
        return Err(Error::NoPolicy);
    }
    if let Some(out) = &args.out {
        policy.save(out)?;
    }
    Ok(collected.verdict()?)
}

fn table(policy: &Policy) -> String {
    let share = Estimate::spell;
    let rows = policy.rules.iter().flat_map(|rule| {
        rule.tiers.iter().zip([rule.act, rule.note]).map(|(tier, threshold)| {
            vec![
                rule.name.clone(),
                format!("{}/{}", rule.positives, rule.positives + rule.negatives),
                tier.tier.to_owned(),
                tier.objective.clone(),
                spell_threshold(threshold),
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
    let routes = policy.routes.iter().map(
        |Route { question, threshold, target, rows, held_out, .. }| {
            let plain = [
                question.clone(),
                rows.to_string(),
                target.to_string(),
                spell_threshold(*threshold),
            ];
            plain.into_iter().chain([held_out.coverage, held_out.accuracy].map(share)).collect()
        },
    );
    let route_heads = ["route", "rows", "target", "threshold", "covered", "accuracy"];
    let tables = [
        (!policy.rules.is_empty() || policy.routes.is_empty())
            .then(|| terminal::table(&heads, rows)),
        (!policy.routes.is_empty()).then(|| terminal::table(&route_heads, routes)),
    ];
    format!(
        "{}\n\nThe figures are on held-out rows, in five folds. The thresholds are fitted on all rows.",
        tables.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    )
}

//! How a policy's thresholds fare on other labelled rows.

use decider_core::policy::{Rule, Rules, Tier};
use serde::Serialize;

use super::Routed;
use crate::Collected;
use crate::metrics::{Confusion, Estimate};

/// The figures of each rule and each route that the rows have labels for.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PolicyCheck {
    /// Two checks for each rule: acting, then noting. Whatever is acted on is noted too.
    pub tiers: Vec<TierCheck>,
    /// One check for each route.
    pub routes: Vec<RouteCheck>,
}

/// How one of a rule's thresholds fares.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TierCheck {
    /// The rule's name.
    pub rule: String,
    /// `act` or `note`.
    pub tier: Tier,
    /// The threshold. `None` is never reached.
    pub threshold: Option<f64>,
    /// The share of the flagged rows that have the watched option as their label.
    pub precision: Option<Estimate>,
    /// The share of the rows with that label that are flagged.
    pub recall: Option<Estimate>,
}

/// How a route fares.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RouteCheck {
    /// The question's name.
    pub question: String,
    /// The threshold. `None` is never reached.
    pub threshold: Option<f64>,
    /// The route's coverage and accuracy.
    #[serde(flatten)]
    pub routed: Routed,
}

impl PolicyCheck {
    /// Measures `policy` on `collected`, which must hold answers to the policy's own questions.
    pub fn new(policy: &Rules, collected: &Collected) -> Self {
        let series = |name: &str| collected.series.iter().find(|series| series.question == name);
        let check_tier = |(rule, tier): (&Rule, Tier)| {
            let mut confusion = Confusion::default();
            for sample in &series(&rule.question)?.samples {
                let option = sample.options.iter().position(|option| *option == rule.option)?;
                let is_flagged = rule.tier(sample.probabilities[option]) >= tier;
                confusion.add(is_flagged, sample.truth == option, 1.0);
            }
            let threshold = if tier == Tier::Act { rule.act } else { rule.note };
            let (precision, recall) = (confusion.precision(), confusion.recall());
            Some(TierCheck { rule: rule.name.clone(), tier, threshold, precision, recall })
        };
        let tiers = policy.rules.iter().flat_map(|rule| [(rule, Tier::Act), (rule, Tier::Note)]);
        let routes = policy.routes.iter().filter_map(|route| {
            let (samples, mut confusion) =
                (&series(&route.question)?.samples, Confusion::default());
            for sample in samples {
                confusion.add(route.takes(sample.top_probability()), sample.is_right(), 1.0);
            }
            let (question, routed) = (route.question.clone(), Routed::of(confusion, samples.len()));
            Some(RouteCheck { question, threshold: route.threshold, routed })
        });
        Self { tiers: tiers.filter_map(check_tier).collect(), routes: routes.collect() }
    }

    /// The tables of rules and of routes, unless they are empty, each as its column heads and its
    /// cells.
    pub fn tables(&self) -> Vec<([&'static str; 4], Vec<Vec<String>>)> {
        let row = |name: String, threshold, shares: [Option<Estimate>; 2]| {
            [[name, spell_threshold(threshold)], shares.map(Estimate::spell)].concat()
        };
        let tiers = self.tiers.iter().map(|own| {
            let name = format!("{}: {}", own.rule, own.tier.name());
            row(name, own.threshold, [own.precision, own.recall])
        });
        let routes = self.routes.iter().map(|RouteCheck { question, threshold, routed }| {
            row(question.clone(), *threshold, [routed.coverage, routed.accuracy])
        });
        let mut tables = vec![
            (["rule", "threshold", "precision", "recall"], tiers.collect::<Vec<_>>()),
            (["route", "threshold", "covered", "accuracy"], routes.collect()),
        ];
        tables.retain(|(_, rows)| !rows.is_empty());
        tables
    }
}

/// A threshold as a table shows it.
pub fn spell_threshold(threshold: Option<f64>) -> String {
    threshold.map_or("never".to_owned(), |threshold| threshold.to_string())
}

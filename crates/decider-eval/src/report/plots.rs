//! The report's three curves, as SVG on the unit square.

use decider_core::QuestionKind;

use crate::metrics::bins;
use crate::{Sample, Series};

const SIZE: f64 = 220.0;
const LEFT: f64 = 48.0;
const TOP: f64 = 10.0;
/// More points than a plot has pixels would only make the file larger.
const MAX_POINTS: usize = 300;

type Curve = Vec<(f64, f64)>;

/// The figures for the wordings of one question. Curve `n` has the class `wn`.
pub fn figures(wordings: &[&Series]) -> String {
    let of_yes = wordings.iter().all(|series| series.kind == QuestionKind::Noul);
    let curves = |curve: &dyn Fn(&Series) -> Curve| {
        wordings.iter().map(|series| curve(series)).collect::<Vec<_>>()
    };
    let axes = if of_yes {
        ["probability of yes", "share that is yes"]
    } else {
        ["probability of the answer", "share that is right"]
    };
    [
        figure(
            "Reliability",
            "On the diagonal, probabilities mean what they say.",
            axes,
            &curves(&|series| reliability(series, of_yes)),
        ),
        figure(
            "Precision and recall",
            "As the threshold falls, from left to right.",
            ["recall", "precision"],
            &curves(&precision_recall),
        ),
        figure(
            "Coverage",
            "When only the surest rows are answered.",
            ["share of rows answered", "accuracy"],
            &curves(&coverage),
        ),
    ]
    .concat()
}

fn top(sample: &Sample) -> (f64, bool) {
    (sample.top_probability(), sample.is_right())
}

fn reliability(series: &Series, of_yes: bool) -> Curve {
    let pair = |sample: &Sample| {
        if of_yes { (sample.probabilities[1], sample.truth == 1) } else { top(sample) }
    };
    let pairs: Vec<_> = series.samples.iter().map(pair).collect();
    let filled = bins(&pairs, &vec![1.0; pairs.len()]).into_iter().filter(|bin| bin.weight > 0.0);
    filled.map(|bin| (bin.stated / bin.weight, bin.observed / bin.weight)).collect()
}

/// The precision-recall curve of yes, or else the micro average of every option against the rest.
fn precision_recall(series: &Series) -> Curve {
    let skipped = usize::from(series.kind == QuestionKind::Noul);
    let pairs = series.samples.iter().flat_map(|sample| {
        sample
            .probabilities
            .iter()
            .enumerate()
            .skip(skipped)
            .map(|(option, &p)| (p, option == sample.truth))
    });
    let counts = cumulative(pairs.collect());
    let positives = counts.last().map_or(0.0, |&(_, hits)| hits);
    counts
        .into_iter()
        .filter(|_| positives > 0.0)
        .map(|(taken, hits)| (hits / positives, hits / taken))
        .collect()
}

fn coverage(series: &Series) -> Curve {
    let counts = cumulative(series.samples.iter().map(top).collect());
    counts
        .into_iter()
        .map(|(taken, hits)| (taken / series.samples.len() as f64, hits / taken))
        .collect()
}

/// At each threshold from the highest: how many pairs reach it, and how many of those are true.
fn cumulative(mut pairs: Vec<(f64, bool)>) -> Curve {
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut taken, mut hits) = (0.0, 0.0);
    let step = |tied: &[(f64, bool)]| {
        taken += tied.len() as f64;
        hits += tied.iter().filter(|pair| pair.1).count() as f64;
        (taken, hits)
    };
    pairs.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}

fn figure(title: &str, caption: &str, [across, up]: [&str; 2], curves: &[Curve]) -> String {
    let place = |&(x, y): &(f64, f64)| (LEFT + x * SIZE, TOP + (1.0 - y) * SIZE);
    let (right, bottom) = place(&(1.0, 0.0));
    let mut svg = String::new();
    for tick in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (x, y) = place(&(tick, tick));
        svg += &format!(r#"<path class="grid" d="M{x} {TOP}V{bottom}M{LEFT} {y}H{right}"/>"#);
        svg += &format!(
            r#"<text x="{x}" y="{}">{tick}</text><text x="{}" y="{}">{tick}</text>"#,
            bottom + 15.0,
            LEFT - 16.0,
            y + 4.0
        );
    }
    let (middle, centre) = place(&(0.5, 0.5));
    svg += &format!(r#"<text x="{middle}" y="{}">{across}</text>"#, bottom + 32.0);
    svg += &format!(r#"<text transform="translate(11 {centre}) rotate(-90)">{up}</text>"#);
    if title == "Reliability" {
        svg += &format!(r#"<path class="ideal" d="M{LEFT} {bottom}L{right} {TOP}"/>"#);
    }
    for (index, curve) in curves.iter().enumerate() {
        let kept =
            curve.iter().step_by(curve.len() / MAX_POINTS + 1).chain(curve.last()).map(place);
        let points: Vec<_> = kept.clone().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        let dots = kept
            .filter(|_| curve.len() <= 12)
            .map(|(x, y)| format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"/>"#));
        svg += &format!(
            r#"<g class="w{}"><polyline points="{}"/>{}</g>"#,
            index % 5,
            points.join(" "),
            dots.collect::<String>()
        );
    }
    format!(
        r#"<figure><figcaption><b>{title}</b><br>{caption}</figcaption><svg viewBox="0 0 282 270" role="img" aria-label="{title}">{svg}</svg></figure>"#
    )
}

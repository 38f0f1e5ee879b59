//! The report as one page that runs no script and loads nothing.

use super::{ConfusionMatrix, HEADS, QuestionReport, Report, plots};
use crate::Series;
use crate::metrics::Estimate;
use crate::policy::PolicyCheck;
use crate::samples::subject;

const HEAD: &str = r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>decider-wgpu eval</title>"#;

/// The whole page. `series` must be the samples that `report` was made from.
pub fn page(report: &Report, series: &[Series]) -> String {
    let measures = report.questions.iter().map(|one| {
        let cells = one
            .cells()
            .into_iter()
            .map(|(value, interval)| format!("{value}<small>{interval}</small>"));
        [text(&one.title)].into_iter().chain(cells).collect()
    });
    let mut body = format!(
        "<h1>Evaluation</h1><p>{} Intervals are 95%.</p>{}",
        text(&report.summary()),
        table("measures", &HEADS, measures)
    );
    for (heads, rows) in report.policy.iter().flat_map(PolicyCheck::tables) {
        let rows = rows.iter().map(|cells| cells.iter().map(|cell| text(cell)).collect());
        body += &format!("<h3>The policy's {}s</h3>{}", heads[0], table("measures", &heads, rows));
    }
    let pairs: Vec<_> = report.questions.iter().zip(series).collect();
    let are_wordings = |(a, _): &(&QuestionReport, _), (b, _): &(&QuestionReport, _)| {
        a.question != b.question && subject(&a.question) == subject(&b.question)
    };
    for wordings in pairs.chunk_by(are_wordings) {
        let (reports, series): (Vec<&QuestionReport>, Vec<&Series>) =
            wordings.iter().copied().unzip();
        body += &format!("<h2>{}</h2>", text(subject(&reports[0].title)));
        for (index, one) in reports.iter().enumerate().filter(|_| reports.len() > 1) {
            body += &format!(r#"<span class="key w{}">{}</span>"#, index % 5, text(&one.title));
        }
        body += &format!(r#"<div class="figures">{}</div>"#, plots::figures(&series));
        body.extend(reports.into_iter().map(details));
    }
    format!("{HEAD}<style>{}</style>{body}</html>\n", include_str!("report.css"))
}

fn details(report: &QuestionReport) -> String {
    let mut html: String =
        report.remarks().iter().map(|remark| format!("<p>{}</p>", text(remark))).collect();
    if let Some(matrix) = &report.confusion {
        html += &format!("<h3>Labels and answers for {}</h3>", text(&report.title));
        html += "<small>A numbered column counts the rows that got that option as their answer.</small>";
        html += &confusion(matrix);
    }
    if !report.most_wrong.is_empty() {
        let rows = report.most_wrong.iter().map(|one| {
            vec![
                one.line.to_string(),
                text(&one.label),
                format!("{:.3}", one.probability),
                text(&one.answer),
                text(&one.state),
            ]
        });
        html += &format!("<h3>Most wrong for {}</h3>", text(&report.title));
        html += &table("mistakes", &["line", "label", "its probability", "answer", "state"], rows);
    }
    html
}

/// A row for each label, and a numbered column for each answer, shaded by its share of the row.
fn confusion(matrix: &ConfusionMatrix) -> String {
    let numbers: Vec<_> = (1..=matrix.options.len()).map(|number| number.to_string()).collect();
    let heads = ["label", "rows", "precision", "recall"].into_iter();
    let heads: Vec<_> = heads.chain(numbers.iter().map(String::as_str)).collect();
    let rows =
        matrix.options.iter().zip(&matrix.counts).enumerate().map(|(label, (own, counts))| {
            let cell = |(answer, &count): (usize, &usize)| match count {
                0 => String::new(),
                _ => format!(
                    r#"<span class="{}" style="--share:{}%" title="answered {}">{count}</span>"#,
                    if answer == label { "right" } else { "wrong" },
                    15 + 55 * count / own.labelled,
                    text(&matrix.options[answer].option)
                ),
            };
            let name = format!("{}. {}", label + 1, text(&own.option));
            let shares = [own.precision, own.recall].map(Estimate::spell);
            let cells = [name, own.labelled.to_string()].into_iter().chain(shares);
            cells.chain(counts.iter().enumerate().map(cell)).collect()
        });
    table("confusion", &heads, rows)
}

/// An HTML table. The cells are markup, so the caller must have escaped their text.
fn table(class: &str, heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String =
        rows.map(|cells| format!("<tr><td>{}</td></tr>", cells.join("</td><td>"))).collect();
    format!(
        r#"<div class="{class}"><table><tr><th>{}</th></tr>{rows}</table></div>"#,
        heads.join("</th><th>")
    )
}

fn text(raw: &str) -> String {
    let escape = |character: char| match character {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(character)),
        other => other.to_string(),
    };
    raw.chars().map(escape).collect()
}

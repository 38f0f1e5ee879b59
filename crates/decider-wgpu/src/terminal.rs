//! Writing results, notices and progress.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::Error;

/// Prints a result. A reader that has gone away, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Error> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::io("cannot write the result")(error))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Error> {
    print(
        &serde_json::to_string_pretty(value)
            .map_err(|error| Error::io("cannot write the result")(error.into()))?,
    )
}

pub fn notice(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// `text` with control characters spelled out, so that it cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let spell = |character: char| match character {
        _ if character.is_control() => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}

/// Like [`printable`], but lines stay lines.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A bar for rows, `done` of which an earlier run answered. Without a `total` it only counts.
pub fn row_bar(total: Option<u64>, done: u64) -> ProgressBar {
    let template = match total {
        Some(_) => "{wide_bar} {human_pos}/{human_len} rows, {eta} left",
        None => "{spinner} {human_pos} rows in {elapsed}",
    };
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_position(done);
    bar.reset_eta();
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A bar on standard error that shows only on a terminal, and clears itself.
pub fn progress_bar(label: impl Into<String>, total: u64, counts_bytes: bool) -> ProgressBar {
    let amount = if counts_bytes { "{bytes}/{total_bytes}, {bytes_per_sec}" } else { "{percent}%" };
    let style =
        ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {amount}, {{eta}} left"));
    ProgressBar::new(total)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(label.into())
        .with_finish(ProgressFinish::AndClear)
}

/// Columns under `heads`: the first aligned to the left, the others to the right.
pub fn table(heads: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let heads: Vec<String> = heads.iter().map(|&head| head.to_owned()).collect();
    let rows: Vec<Vec<String>> = [heads]
        .into_iter()
        .chain(rows)
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match column {
                0 => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

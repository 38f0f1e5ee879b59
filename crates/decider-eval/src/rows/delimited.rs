//! Tables. The `csv` crate would take a stray quote for the start of a field that swallows the
//! rows after it, without a word; here it costs one row, which is reported.

use std::collections::HashSet;
use std::io;

use decider_core::limits::MAX_REQUEST_BYTES;

use super::lines::{Line, Lines};
use super::{Row, invalid, plain_name};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// The delimiter of a table with one column. No line contains it, so it never splits one.
const NO_DELIMITER: char = '\n';
/// Records that are looked at to find the delimiter and the header.
const SAMPLE: usize = 40;

struct Record {
    lines: Vec<Line>,
    cells: Result<Vec<String>, String>,
}

pub struct Table {
    pub columns: Vec<String>,
    /// How many lines come before the header.
    pub lines_above: usize,
    /// The line of the first row with fewer cells than columns.
    pub first_short: Option<usize>,
    header: Vec<String>,
    delimiter: char,
}

/// A candidate delimiter and header for the first records.
struct Reading {
    delimiter: char,
    line: usize,
    header: Vec<String>,
    /// How many records, from the header on, have as many cells as the header.
    fitting: usize,
}

impl Table {
    pub fn open(
        lines: &mut Lines,
        delimiter: Option<char>,
        has_header: bool,
        wanted: &[String],
    ) -> io::Result<Self> {
        // Excel reads a first line such as `sep=;`, so some programs write one.
        let declared = lines
            .beginning()
            .lines()
            .next()
            .and_then(|first| first.trim_matches('"').strip_prefix("sep=")?.parse().ok());
        if declared.is_some() {
            lines.next()?;
        }
        let candidates = delimiter
            .or(declared)
            .map_or([DELIMITERS.as_slice(), &[NO_DELIMITER]].concat(), |only| vec![only]);
        let mut readings = Vec::new();
        for &delimiter in &candidates {
            let least = if candidates.len() > 1 && delimiter != NO_DELIMITER { 2 } else { 1 };
            readings.extend(reading(
                &sample(lines, delimiter)?,
                delimiter,
                least,
                has_header,
                wanted,
            ));
        }
        // Any text reads as one column, so that is the last resort.
        readings.sort_by_key(|one| {
            std::cmp::Reverse((one.delimiter != NO_DELIMITER, one.fitting, one.header.len()))
        });
        let Reading { delimiter, line, header, .. } = match readings.as_slice() {
            [] => return Err(invalid(no_header(lines, wanted)?)),
            [best, next, ..]
                if (best.fitting, best.header.len()) == (next.fitting, next.header.len()) =>
            {
                let (one, other) = (best.delimiter, next.delimiter);
                return Err(invalid(format!(
                    "both {one:?} and {other:?} could separate its columns; say which with --delimiter"
                )));
            }
            _ => readings.swap_remove(0),
        };
        if has_header
            && wanted.is_empty()
            && line == 2
            && let Some((1, first)) = sample(lines, delimiter)?.first()
            && let [word] = first.as_slice()
            && !word.trim().contains(' ')
        {
            return Err(invalid(format!(
                "{word:?} could be a title or the header of a single column; name the state's column with --state-column"
            )));
        }
        while has_header
            && record(lines, delimiter)?.is_some_and(|record| record.lines[0].number < line)
        {
        }

        let wanted: HashSet<_> = wanted.iter().map(|name| plain_name(name)).collect();
        let (mut columns, mut taken) = (Vec::new(), HashSet::new());
        for (number, cell) in (1..).zip(&header) {
            let name = if has_header { cell.trim() } else { "" };
            let plain = plain_name(name);
            if taken.contains(&plain) && wanted.contains(&plain) {
                return Err(invalid(format!("line {line}: two columns are called {name:?}")));
            }
            let mut name = if name.is_empty() { number.to_string() } else { name.to_owned() };
            while !taken.insert(plain_name(&name)) {
                name += &format!("_{number}");
            }
            columns.push(name);
        }
        let lines_above = if has_header { line - 1 } else { 0 };
        Ok(Self {
            columns,
            lines_above,
            first_short: None,
            header: if has_header { header } else { Vec::new() },
            delimiter,
        })
    }

    pub fn next(&mut self, lines: &mut Lines) -> io::Result<Option<Row>> {
        while let Some(Record { lines: own, cells }) = record(lines, self.delimiter)? {
            let bad = |fault: String| {
                let raw: Vec<_> = own.iter().map(|line| line.text.as_str()).collect();
                Ok(Some(Row::bad(own[0].number, &raw.join("\n"), fault)))
            };
            let mut cells = match cells {
                // Files that were joined repeat their header.
                Ok(cells) if cells.len() > 1 && cells.get(..used(&cells)) == Some(&self.header) => {
                    continue;
                }
                Ok(cells) => cells,
                Err(fault) => return bad(fault),
            };
            let (found, expected) = (used(&cells), self.columns.len());
            if found > expected {
                let delimiter = self.delimiter;
                return bad(format!(
                    "the row has {found} cells for {expected} columns; a cell that holds {delimiter:?} needs quotes"
                ));
            }
            if cells.len() < expected {
                self.first_short.get_or_insert(own[0].number);
            }
            cells.resize(expected, String::new());
            if self.is_spaced() {
                for cell in cells.iter_mut().skip(1).filter(|cell| cell.starts_with(' ')) {
                    cell.remove(0);
                }
            }
            let fields = self.columns.iter().cloned().zip(cells.into_iter().map(Into::into));
            return Ok(Some(Row::new(own[0].number, fields.collect())));
        }
        Ok(None)
    }

    /// Whether a space follows each delimiter, as in `id, text`. It is then no part of the cell.
    fn is_spaced(&self) -> bool {
        self.header.len() > 1 && self.header[1..].iter().all(|name| name.starts_with(' '))
    }
}

/// Whether some delimiter splits each of the first lines into the same number of cells.
pub fn looks_like_a_table(lines: &mut Lines) -> io::Result<bool> {
    for delimiter in DELIMITERS {
        let widths: Vec<_> =
            sample(lines, delimiter)?.iter().map(|(_, cells)| cells.len()).collect();
        if widths.len() > 1 && widths[0] > 1 && widths.iter().all(|&width| width == widths[0]) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn reading(
    sample: &[(usize, Vec<String>)],
    delimiter: char,
    least: usize,
    has_header: bool,
    wanted: &[String],
) -> Option<Reading> {
    let count = |width: usize, among: &[(usize, Vec<String>)]| {
        among.iter().filter(|(_, cells)| cells.len() == width).count()
    };
    let usual = sample
        .iter()
        .map(|(_, cells)| cells.len())
        .max_by_key(|&width| (count(width, sample), width))?;
    let widest = sample.iter().map(|(_, cells)| used(cells)).max()?;
    let holds_wanted = |cells: &[String]| {
        let names: HashSet<_> = cells.iter().map(|cell| plain_name(cell)).collect();
        wanted.iter().all(|name| names.contains(&plain_name(name)))
    };
    let index = sample.iter().position(|(_, cells)| match wanted {
        _ if !has_header => cells.len() == usual,
        // A spreadsheet pads a title to the table's width, with empty cells.
        // Rows may end with a delimiter that the header lacks.
        [] => (cells.len() >= usual || used(cells) == widest) && (used(cells) > 1 || usual == 1),
        _ => holds_wanted(cells),
    })?;
    let (line, cells) = &sample[index];
    // Columns on the right may have data and no name.
    let below = sample[index..].iter().filter(|(_, other)| other.len() == cells.len());
    let width = if has_header { below.map(|(_, cells)| used(cells)).max()? } else { cells.len() };
    let fitting = count(cells.len(), &sample[index..]);
    (cells.len() >= least).then(|| Reading {
        delimiter,
        line: *line,
        header: cells[..width].to_vec(),
        fitting,
    })
}

fn no_header(lines: &mut Lines, wanted: &[String]) -> io::Result<String> {
    Ok(match sample(lines, NO_DELIMITER)?.first() {
        None => "it is empty".to_owned(),
        Some((_, first)) => {
            let first: String = first[0].chars().take(200).collect();
            format!(
                "none of its first {SAMPLE} rows is a header with the columns {wanted:?}; it begins with {first:?}"
            )
        }
    })
}

/// The line numbers and cells of the first sound records. They are left to be read again.
fn sample(lines: &mut Lines, delimiter: char) -> io::Result<Vec<(usize, Vec<String>)>> {
    let (mut taken, mut records) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLE {
        let Some(Record { lines: own, cells }) = any_record(lines, delimiter)? else { break };
        records
            .extend(cells.ok().filter(|cells| used(cells) > 0).map(|cells| (own[0].number, cells)));
        taken.extend(own);
    }
    lines.put_back(taken);
    Ok(records)
}

/// The number of cells, not counting blank ones at the end.
fn used(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
}

/// The next record that is not blank.
fn record(lines: &mut Lines, delimiter: char) -> io::Result<Option<Record>> {
    loop {
        match any_record(lines, delimiter)? {
            Some(Record { cells: Ok(cells), .. }) if used(&cells) == 0 => {}
            other => return Ok(other),
        }
    }
}

fn any_record(lines: &mut Lines, delimiter: char) -> io::Result<Option<Record>> {
    let Some(first) = lines.next()? else { return Ok(None) };
    if let Some(fault) = first.fault.clone() {
        return Ok(Some(Record { lines: vec![first], cells: Err(fault) }));
    }
    let (mut own, mut splitter, mut bytes) = (vec![first], Splitter::default(), 0);
    let sound = loop {
        let text = &own[own.len() - 1].text;
        bytes += text.len() + 1;
        match splitter.feed(text, delimiter) {
            Fed::Open if bytes <= MAX_REQUEST_BYTES => {}
            fed => break fed == Fed::Ended,
        }
        match lines.next()? {
            Some(line) => own.push(line),
            None => break false,
        }
    };
    // If each line of a quoted cell would be a whole row by itself, the quotes were stray ones.
    let is_whole_row = |line: &Line| line.text.split(delimiter).count() == splitter.cells.len();
    let are_joined = delimiter == '\t'
        && own.len() > 1
        && splitter.cells.len() > 1
        && own.iter().all(is_whole_row);
    if sound && !are_joined && own.iter().all(|line| line.fault.is_none()) {
        return Ok(Some(Record { lines: own, cells: Ok(splitter.cells) }));
    }
    lines.put_back(own.split_off(1));
    // Files with tabs, or with one column, are often written with no quoting at all.
    let cells = match delimiter {
        '\t' | NO_DELIMITER => Ok(own[0].text.split(delimiter).map(str::to_owned).collect()),
        _ => Err(
            "a quoted cell is not closed, or has a lone quote in it; write quotes in cells as \"\""
                .to_owned(),
        ),
    };
    Ok(Some(Record { lines: own, cells }))
}

#[derive(PartialEq)]
enum Fed {
    Ended,
    /// A quoted cell goes on in the next line.
    Open,
    Malformed,
}

#[derive(Default)]
struct Splitter {
    cells: Vec<String>,
    quoted: Option<String>,
}

impl Splitter {
    fn feed(&mut self, mut rest: &str, delimiter: char) -> Fed {
        loop {
            let after_cell = if let Some(cell) = &mut self.quoted {
                let Some((text, after)) = rest.split_once('"') else {
                    cell.extend([rest, "\n"]);
                    return Fed::Open;
                };
                cell.push_str(text);
                if let Some(after) = after.strip_prefix('"') {
                    cell.push('"');
                    rest = after;
                    continue;
                }
                self.cells.extend(self.quoted.take());
                after.trim_start_matches(' ')
            } else if let Some(inside) = rest.trim_start_matches(' ').strip_prefix('"') {
                (self.quoted, rest) = (Some(String::new()), inside);
                continue;
            } else {
                let (cell, after) = rest.split_at(rest.find(delimiter).unwrap_or(rest.len()));
                self.cells.push(cell.to_owned());
                after
            };
            match after_cell.strip_prefix(delimiter) {
                Some(next) => rest = next,
                None if after_cell.is_empty() => return Fed::Ended,
                None => return Fed::Malformed,
            }
        }
    }
}

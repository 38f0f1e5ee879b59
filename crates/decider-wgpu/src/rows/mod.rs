//! Files of rows, as people save them. They are read as a stream.

mod delimited;
mod json;
mod lines;
mod state;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use decider_core::Json;
use encoding_rs::Encoding;
use indexmap::IndexMap;

use lines::Lines;
pub use state::{StateArgs, is_request};

use crate::error::Error;
use crate::terminal::{self, printable};

pub type Fields = IndexMap<String, Json>;

/// The field that a line of plain text, or a JSON value that is no object, is put in.
const TEXT: &str = "text";

/// So many bad rows are also named on standard error.
pub const NAMED_FAULTS: usize = 10;

pub struct Row {
    /// Where it begins in the file, from 1.
    pub line: usize,
    /// As far as they could be read. If they could not, `raw` holds the row's text.
    pub fields: Fields,
    /// Why the row is bad.
    pub fault: Option<String>,
}

impl Row {
    fn new(line: usize, fields: Fields) -> Self {
        Self { line, fields, fault: None }
    }

    fn bad(line: usize, raw: &str, fault: impl Into<String>) -> Self {
        Self { line, fields: [("raw".to_owned(), raw.into())].into(), fault: Some(fault.into()) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// With commas, semicolons, tabs or bars.
    Csv,
    Tsv,
    /// One JSON value a line.
    Jsonl,
    /// One JSON array.
    Json,
    /// One text a line.
    Lines,
}

#[derive(clap::Args, Debug, Default)]
pub struct InputArgs {
    /// The input's format [default: by its extension or its first lines].
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The character between a table's columns [default: the one that fits].
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The table has no header. Its columns are then called 1, 2, 3 and so on.
    #[arg(long)]
    no_header: bool,
    /// The input's encoding [default: by its BOM; else UTF-8, or Windows-1252 for a line that is not].
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("not a known encoding; try shift_jis or windows-1251")
}

enum Reader {
    Table(delimited::Table),
    Values(json::Values),
    JsonLines,
    Text,
}

pub struct Rows {
    name: PathBuf,
    lines: Lines,
    reader: Reader,
}

impl Rows {
    /// Opens `path`, or standard input for `-`. A table's header is the row with the `wanted` columns.
    pub fn open(path: &Path, args: &InputArgs, wanted: &[String]) -> Result<Self, Error> {
        let (name, source): (&Path, Box<dyn Read>) = match path.to_str() {
            Some("-") => ("standard input".as_ref(), Box::new(io::stdin())),
            _ => (
                path,
                Box::new(
                    File::open(path)
                        .map_err(Error::io(format!("cannot read {}", path.display())))?,
                ),
            ),
        };
        let open = || {
            let mut lines = Lines::new(source, args.encoding)?;
            let reader =
                match args.format.map_or_else(|| guess(path, &mut lines, args, wanted), Ok)? {
                    Format::Csv => Reader::Table(delimited::Table::open(
                        &mut lines,
                        args.delimiter,
                        !args.no_header,
                        wanted,
                    )?),
                    Format::Tsv => Reader::Table(delimited::Table::open(
                        &mut lines,
                        Some('\t'),
                        !args.no_header,
                        wanted,
                    )?),
                    Format::Json => Reader::Values(json::Values::default()),
                    Format::Jsonl => Reader::JsonLines,
                    Format::Lines => Reader::Text,
                };
            Ok(Self { name: name.to_owned(), lines, reader })
        };
        open().map_err(|error| unreadable(name, error))
    }

    /// A table's columns. Other formats have none fixed.
    pub fn columns(&self) -> Option<&[String]> {
        match &self.reader {
            Reader::Table(table) => Some(&table.columns),
            _ => None,
        }
    }

    /// Tells the user what was assumed about the file so far.
    pub fn show_assumptions(&self) {
        let (skipped, short) = match &self.reader {
            Reader::Table(table) => (table.lines_above, table.first_short),
            _ => (0, None),
        };
        let short = short.map(|line| {
            format!("line {line} has too few cells, so the rest are taken as empty; a cell with a line break needs quotes")
        });
        let title =
            (skipped > 0).then(|| format!("the header is taken to be line {}", skipped + 1));
        let legacy = self.lines.first_legacy.map(|line| {
            format!(
                "line {line} is not UTF-8, and is read as Windows-1252; --encoding names another"
            )
        });
        for text in title.into_iter().chain(legacy).chain(short) {
            terminal::notice(printable(&format!("note: {}: {text}", self.name.display())));
        }
    }

    fn read(&mut self) -> io::Result<Option<Row>> {
        let parse: fn(usize, &str) -> Row = match &mut self.reader {
            Reader::Table(table) => return table.next(&mut self.lines),
            Reader::Values(values) => return values.next(&mut self.lines),
            Reader::JsonLines => json::row,
            Reader::Text => |line, text| Row::new(line, [(TEXT.to_owned(), text.into())].into()),
        };
        while let Some(line) = self.lines.next()? {
            match line.fault {
                Some(fault) => return Ok(Some(Row::bad(line.number, &line.text, fault))),
                None if line.text.trim().is_empty() => {}
                None => return Ok(Some(parse(line.number, &line.text))),
            }
        }
        Ok(None)
    }
}

impl Iterator for Rows {
    /// An error ends the file; a bad row does not.
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map_err(|error| unreadable(&self.name, error)).transpose()
    }
}

fn guess(
    path: &Path,
    lines: &mut Lines,
    args: &InputArgs,
    wanted: &[String],
) -> io::Result<Format> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let start = lines.beginning().trim_start();
    let first_line = start.lines().next().unwrap_or_default().trim_end();
    let is_array = start
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with(['{', '"', '[', ']']));
    Ok(match extension.as_str() {
        // Spreadsheets save tabs under either name.
        "csv" | "tsv" | "tab" => Format::Csv,
        _ if first_line == "{"
            || (is_array && !["jsonl", "ndjson"].contains(&extension.as_str())) =>
        {
            Format::Json
        }
        "json" if start.starts_with('[') => Format::Json,
        "json" | "jsonl" | "ndjson" => Format::Jsonl,
        _ if start.starts_with("{\"") || start.starts_with("{ \"") => Format::Jsonl,
        _ if args.delimiter.is_some() || args.no_header => Format::Csv,
        _ if !wanted.is_empty() => Format::Csv,
        _ if delimited::looks_like_a_table(lines)? => {
            return Err(invalid(
                "it could be a table or plain lines; say which with --format csv or --format lines",
            ));
        }
        _ => Format::Lines,
    })
}

/// A column's name without its letter case, and with `_` for any spaces and hyphens.
pub fn plain_name(name: &str) -> String {
    let words = name.split(|character: char| character.is_whitespace() || "_-".contains(character));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// The field called `name`, exactly or else by its plain name.
pub fn find<'a>(fields: &'a Fields, name: &str) -> Option<(&'a String, &'a Json)> {
    let plain = plain_name(name);
    fields.get_key_value(name).or_else(|| fields.iter().find(|(key, _)| plain_name(key) == plain))
}

/// A value as it would stand in a table's cell.
pub fn cell(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

fn unreadable(name: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidData => Error::Usage(format!("{}: {error}", name.display())),
        _ => Error::io(format!("cannot read {}", name.display()))(error),
    }
}

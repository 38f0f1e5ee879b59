//! Files of rows, as people save them. They are read as a stream.

mod delimited;
mod json;
mod lines;
mod state;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use decider_core::Json;
use indexmap::IndexMap;

use lines::Lines;
pub(crate) use state::is_request;
pub use state::{StateSource, Template};

use crate::{Error, Notice, ParseError};

/// A row's values by column or key, in the file's order.
pub type Fields = IndexMap<String, Json>;

/// The field that a line of plain text, or a JSON value that is no object, is put in.
const TEXT: &str = "text";

/// One record of a file, sound or bad.
#[derive(Debug, Clone)]
pub struct Row {
    /// Where the row begins in the file, from 1.
    pub line: usize,
    /// The row's values. If they could not be read, the one field `raw` holds the row's text.
    pub fields: Fields,
    /// Why the row is bad.
    pub fault: Option<String>,
}

impl Row {
    /// Whether it holds a whole request, with questions of its own.
    pub fn is_request(&self) -> bool {
        is_request(&self.fields)
    }

    fn new(line: usize, fields: Fields) -> Self {
        Self { line, fields, fault: None }
    }

    fn bad(line: usize, raw: &str, fault: impl Into<String>) -> Self {
        Self { line, fields: [("raw".to_owned(), raw.into())].into(), fault: Some(fault.into()) }
    }
}

/// The ways in which a file can hold rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A table with commas, semicolons, tabs or bars between its columns.
    Csv,
    /// A table with tabs between its columns.
    Tsv,
    /// One JSON value a line.
    Jsonl,
    /// One JSON array.
    Json,
    /// One text a line.
    Lines,
}

/// How to read a file. The default guesses everything.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// The file's format. Left out, it follows from the extension or the first lines.
    pub format: Option<Format>,
    /// The character between a table's columns. Left out, it is the one that fits.
    pub delimiter: Option<char>,
    /// The table has no header. Its columns are then called 1, 2, 3 and so on.
    pub no_header: bool,
    /// The file's encoding. Left out, UTF-8, UTF-16 with a BOM and Windows-1252 are recognised, and
    /// any other is an error that names the likely one.
    pub encoding: Option<Encoding>,
}

/// A text encoding, parsed from one of its labels on the web, such as `shift_jis`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = ParseError;

    fn from_str(label: &str) -> Result<Self, ParseError> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or(ParseError("not a known encoding; try shift_jis or windows-1251"))
    }
}

enum Reader {
    Table(delimited::Table),
    Values(json::Values),
    JsonLines,
    Text,
}

/// The rows of one file, as an iterator that reads no further than it must.
pub struct Rows {
    name: PathBuf,
    lines: Lines,
    reader: Reader,
}

impl Rows {
    /// Opens `path`, or standard input for `-`. A table's header is the row with the `wanted` columns.
    pub fn open(path: &Path, options: &InputOptions, wanted: &[String]) -> Result<Self, Error> {
        if path.to_str() == Some("-") {
            return Self::new("standard input", io::stdin(), options, wanted);
        }
        let file =
            File::open(path).map_err(Error::io(format!("cannot read {}", path.display())))?;
        Self::new(path, file, options, wanted)
    }

    /// Like [`open`](Self::open), for any `source`. Its `name` appears in messages, and the name's
    /// extension helps to guess the format.
    pub fn new(
        name: impl AsRef<Path>,
        source: impl Read + 'static,
        options: &InputOptions,
        wanted: &[String],
    ) -> Result<Self, Error> {
        let name = name.as_ref();
        let open = || {
            let mut lines = Lines::new(Box::new(source), options.encoding.map(|known| known.0))?;
            let reader = match options
                .format
                .map_or_else(|| guess(name, &mut lines, options, wanted), Ok)?
            {
                Format::Csv => Reader::Table(delimited::Table::open(
                    &mut lines,
                    options.delimiter,
                    !options.no_header,
                    wanted,
                )?),
                Format::Tsv => Reader::Table(delimited::Table::open(
                    &mut lines,
                    Some('\t'),
                    !options.no_header,
                    wanted,
                )?),
                Format::Json => Reader::Values(json::Values::default()),
                Format::Jsonl => {
                    json::check_lines(lines.beginning()).map(|()| Reader::JsonLines)?
                }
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

    /// What was assumed about the part of the file that has been read.
    pub fn assumptions(&self) -> Vec<Notice> {
        let (skipped, short) = match &self.reader {
            Reader::Table(table) => (table.lines_above, table.first_short),
            _ => (0, None),
        };
        let short = short.map(|line| {
            format!("line {line} has too few cells, so the rest are taken as empty; a cell with a line break needs quotes")
        });
        let title =
            (skipped > 0).then(|| format!("the header is taken to be line {}", skipped + 1));
        let legacy = self.lines.first_legacy.as_ref().map(|(line, sample)| {
            format!(
                "line {line} is not UTF-8, and is read as Windows-1252: {sample:?}; --encoding names another"
            )
        });
        let assumed = |text| Notice::Assumed(format!("{}: {text}", self.name.display()));
        title.into_iter().chain(legacy).chain(short).map(assumed).collect()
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
    options: &InputOptions,
    wanted: &[String],
) -> io::Result<Format> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let start = lines.beginning().trim_start().to_owned();
    let is_array = start
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with(['{', '"', '[', ']']));
    Ok(match extension.as_str() {
        _ if json::is_indented(&start) => Format::Json,
        // Spreadsheets save tabs under either name.
        "csv" | "tsv" | "tab" => Format::Csv,
        "jsonl" | "ndjson" if is_array && json::has_an_array_a_line(lines)? => Format::Jsonl,
        _ if is_array => Format::Json,
        "json" if start.starts_with('[') => Format::Json,
        "json" | "jsonl" | "ndjson" => Format::Jsonl,
        _ if start.starts_with("{\"") || start.starts_with("{ \"") => Format::Jsonl,
        _ if options.delimiter.is_some() || options.no_header => Format::Csv,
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
pub(crate) fn plain_name(name: &str) -> String {
    let words = name.split(|character: char| character.is_whitespace() || "_-".contains(character));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// Finds a row's fields by name, however wide the row is.
pub(crate) struct Lookup<'a> {
    fields: &'a Fields,
    /// The index of the first field with each plain name. It is built when an exact name first
    /// fails.
    plain: OnceCell<HashMap<String, usize>>,
}

impl<'a> Lookup<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, plain: OnceCell::new() }
    }

    /// The value of the field called `name`, exactly or else by its [`plain_name`].
    pub fn get(&self, name: &str) -> Option<&'a Json> {
        let index = || {
            let names = self.fields.keys().enumerate().rev();
            names.map(|(index, key)| (plain_name(key), index)).collect()
        };
        let alike = || Some(&self.fields[*self.plain.get_or_init(index).get(&plain_name(name))?]);
        self.fields.get(name).or_else(alike)
    }
}

/// A value as it would stand in a table's cell.
pub(crate) fn cell(value: &Json) -> String {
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
        io::ErrorKind::InvalidData => {
            Error::InvalidFile { path: name.to_owned(), reason: error.to_string() }
        }
        _ => Error::io(format!("cannot read {}", name.display()))(error),
    }
}

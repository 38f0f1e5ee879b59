//! Writing a file's rows with their answers, so that a run can be shared out and continued.

mod extras;
mod journal;
mod output;

use std::str::FromStr;

pub use extras::Extras;
pub(crate) use extras::{FITTED, MODEL_NAME, SEEN_BY_FIT};
pub use journal::Journal;
pub use output::{Layout, OutputFormat};
pub(crate) use output::{from_cell, may_be_own_field};

use crate::rows::{Row, Rows};
use crate::{Error, ParseError};

/// The most bad rows that are held in memory while looking for the first sound one.
const LOOKAHEAD: usize = 100;

/// One of several runs that share a file's rows. `2/4` takes every fourth row, from the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    /// This shard's number, from 1 to `count`.
    index: usize,
    count: usize,
}

impl Shard {
    /// The only run, which takes every row.
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    /// This shard's rows. An error belongs to every shard.
    pub fn select(
        self,
        rows: impl Iterator<Item = Result<Row, Error>>,
    ) -> impl Iterator<Item = Result<Row, Error>> {
        rows.enumerate()
            .filter(move |(number, row)| row.is_err() || number % self.count == self.index - 1)
            .map(|(_, row)| row)
    }
}

impl FromStr for Shard {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or(ParseError("expected I/N with I from 1 to N, such as 2/4"))
    }
}

/// The beginning of a file, up to its first sound row. That row decides the output's columns, so
/// the beginning is read before the rows are shared out, and every shard gets the same columns.
#[derive(Debug)]
pub struct Head {
    rows: Vec<Row>,
    table_columns: Option<Vec<String>>,
}

impl Head {
    /// Takes the beginning out of `rows`. [`chain`](Self::chain) puts it back.
    pub fn read(rows: &mut Rows) -> Result<Self, Error> {
        let mut head = Self { rows: Vec::new(), table_columns: rows.columns().map(<[_]>::to_vec) };
        while head.rows.len() < LOOKAHEAD
            && head.first_sound().is_none()
            && let Some(row) = rows.next()
        {
            head.rows.push(row?);
        }
        Ok(head)
    }

    /// The first row with no fault, if it is among the file's first hundred.
    pub fn first_sound(&self) -> Option<&Row> {
        self.rows.last().filter(|row| row.fault.is_none())
    }

    /// A table's columns, or else the fields of the first sound row.
    pub fn columns(&self) -> Vec<String> {
        let fields = || Some(self.first_sound()?.fields.keys().cloned().collect());
        self.table_columns.clone().or_else(fields).unwrap_or_default()
    }

    /// All rows of the file: this beginning, then the `rest`.
    pub fn chain(self, rest: &mut Rows) -> impl Iterator<Item = Result<Row, Error>> {
        self.rows.into_iter().map(Ok).chain(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::InputOptions;

    #[test]
    fn a_shard_that_skips_the_first_sound_row_still_has_its_columns() {
        let file = "{oops\n{\"a\": 1}\n{\"b\": 2}\n{\"c\": 3}\n{\"d\": 4}\n".as_bytes();
        let mut rows = Rows::new("rows.jsonl", file, &InputOptions::default(), &[]).unwrap();
        let head = Head::read(&mut rows).unwrap();
        assert_eq!(head.columns(), ["a"]);
        let own = "1/2".parse::<Shard>().unwrap().select(head.chain(&mut rows));
        assert_eq!(own.map(|row| row.unwrap().line).collect::<Vec<_>>(), [1, 3, 5]);
    }

    #[test]
    fn a_shard_outside_its_count_is_refused() {
        assert_eq!("1/1".parse(), Ok(Shard::WHOLE));
        for text in ["0/0", "0/2", "3/2", "2", "-1/2", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}

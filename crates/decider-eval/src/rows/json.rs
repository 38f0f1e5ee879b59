//! Rows of JSON.

use std::io;

use decider_core::Json;
use decider_core::limits::MAX_REQUEST_BYTES;

use super::lines::Lines;
use super::{Row, TEXT, invalid};

pub fn row(line: usize, text: &str) -> Row {
    // Files that were joined may have a BOM in the middle.
    match Json::parse(text.trim_start_matches('\u{feff}').as_bytes()) {
        Ok(Json::Object(fields)) => Row::new(line, fields),
        Ok(other) => Row::new(line, [(TEXT.to_owned(), other)].into()),
        Err(error) => Row::bad(line, text, format!("the row is not JSON: {error}")),
    }
}

/// Whether the text that begins with `start` is JSON that was printed over several lines.
pub fn is_indented(start: &str) -> bool {
    let mut lines = start.trim_start().lines().map(str::trim_end);
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let goes_on = first.ends_with([',', '{', '[']) && second.starts_with([' ', '\t']);
    ["{", "["].contains(&first)
        || (first.starts_with(['{', '[']) && first.contains("\":") && goes_on)
}

/// Refuses JSON over several lines as JSON Lines, where each of its lines would be a bad row.
pub fn check_lines(start: &str) -> io::Result<()> {
    let lines = start.split_inclusive('\n');
    let before: Vec<_> = lines.take_while(|line| !line.starts_with(['[', '{'])).collect();
    let before = before.concat();
    if !is_indented(&start[before.len()..]) {
        return Ok(());
    }
    Err(invalid(match before.trim().lines().next() {
        Some(stray) => format!("{stray:?} comes before its JSON; remove that"),
        None => "its JSON takes several lines a row; use --format json".to_owned(),
    }))
}

/// Whether a file that begins with an array has one array on each line, and is not one array of
/// rows.
pub fn has_an_array_a_line(lines: &mut Lines) -> io::Result<bool> {
    let start = lines.peek(MAX_REQUEST_BYTES)?;
    let start = start.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let mut filled = start.filter(|line| !line.is_empty());
    Ok(filled.next().is_some_and(|first| first.ends_with(b"]")) && filled.next().is_some())
}

/// Reads the items of an array, or objects that each take several lines, and holds one at a time.
#[derive(Default)]
pub struct Values {
    place: Place,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    InArray,
    AmongObjects,
    AfterArray,
}

impl Values {
    pub fn next(&mut self, lines: &mut Lines) -> io::Result<Option<Row>> {
        let (mut bytes, mut length, mut number) = (Vec::new(), 0, 0);
        let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
        loop {
            let Some(byte) = lines.byte()? else {
                if length == 0 && self.place != Place::InArray {
                    return Ok(None);
                }
                let line = if length == 0 { lines.number() } else { number };
                // In Shift_JIS, half of a character can look like a backslash.
                lines.decode(line, bytes, length)?;
                return Err(invalid(format!(
                    "line {line}: the JSON is cut short, or a quote or bracket is not closed"
                )));
            };
            let between = depth == 0 && !in_string;
            match (&self.place, byte) {
                (_, b' ' | b'\t' | b'\n') if length == 0 => continue,
                (Place::Start, b'[') => {
                    self.place = Place::InArray;
                    continue;
                }
                (Place::Start, _) => self.place = Place::AmongObjects,
                (Place::AfterArray, _) => {
                    let line = lines.number();
                    return Err(invalid(format!(
                        "line {line}: more follows the array; for one value a line, add --format jsonl"
                    )));
                }
                (Place::InArray, b',' | b']') if between => {
                    if byte == b']' {
                        self.place = Place::AfterArray;
                    }
                    if length == 0 { continue } else { break }
                }
                _ => {}
            }
            if length == 0 {
                number = lines.number();
            }
            length += 1;
            bytes.extend((length <= MAX_REQUEST_BYTES).then_some(byte));
            match byte {
                _ if escaped => escaped = false,
                b'\\' if in_string => escaped = true,
                b'"' => in_string = !in_string,
                b'{' | b'[' if !in_string => depth += 1,
                b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            if self.place == Place::AmongObjects
                && depth == 0
                && !in_string
                && b"}]\n".contains(&byte)
            {
                break;
            }
        }
        let line = lines.decode(number, bytes, length)?;
        Ok(Some(match line.fault {
            Some(fault) => Row::bad(number, &line.text, fault),
            None => row(number, &line.text),
        }))
    }
}

//! From bytes to numbered lines of text.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use decider_core::limits::MAX_REQUEST_BYTES;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::invalid;
use crate::encoding::{Detector, sample};

/// How much of a row that is too long is kept, to show which row it was.
const EXCERPT_BYTES: usize = 200;
/// How far to read ahead before guessing an encoding.
const DETECTION_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Line {
    pub number: usize,
    /// The line without its line break.
    pub text: String,
    pub fault: Option<String>,
}

pub struct Lines {
    source: BufReader<Box<dyn Read>>,
    /// Lines that were put back.
    ahead: VecDeque<Line>,
    beginning: String,
    /// The line that the next byte is on.
    number: usize,
    after_return: bool,
    /// The encoding that the user named. The source has been converted from it to UTF-8.
    named: Option<&'static Encoding>,
    /// Made at the first line that is not UTF-8.
    detector: Option<Detector>,
    /// The number of the first line that was read as Windows-1252, and a sample of its text.
    pub first_legacy: Option<(usize, String)>,
}

impl Lines {
    pub fn new(source: Box<dyn Read>, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut decoded = DecodeReaderBytesBuilder::new()
            // A decoder would replace invalid UTF-8 in silence, so `decode` checks that.
            .encoding(encoding.filter(|&named| named != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        let mut start = Vec::new();
        decoded.by_ref().take(1024).read_to_end(&mut start)?;
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(invalid("it is a spreadsheet or an archive; save it as CSV"));
        } else if start.starts_with(b"\x1f\x8b") {
            return Err(invalid("it is compressed; unpack it, or pipe it through zcat"));
        } else if start.iter().filter(|&&byte| byte == 0).count() > start.len() / 50 {
            return Err(invalid(
                "it is not text, or is UTF-16 with no BOM; for that, add --encoding utf-16le",
            ));
        }
        Ok(Self {
            beginning: String::from_utf8_lossy(&start).into_owned(),
            source: BufReader::new(Box::new(io::Cursor::new(start).chain(decoded))),
            ahead: VecDeque::new(),
            number: 1,
            after_return: false,
            named: encoding,
            detector: None,
            first_legacy: None,
        })
    }

    /// The first kilobyte.
    pub fn beginning(&self) -> &str {
        &self.beginning
    }

    /// Up to `limit` of the bytes that have not been read yet. They are left to be read again.
    pub fn peek(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.source.by_ref().take(limit as u64).read_to_end(&mut bytes)?;
        let rest = std::mem::replace(&mut self.source, BufReader::new(Box::new(io::empty())));
        self.source = BufReader::new(Box::new(io::Cursor::new(bytes.clone()).chain(rest)));
        Ok(bytes)
    }

    /// The next line. Lines end with LF, CRLF or CR.
    pub fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.ahead.pop_front() {
            return Ok(Some(line));
        }
        let (number, mut bytes, mut length) = (self.number, Vec::new(), 0);
        loop {
            match self.byte()? {
                None if length == 0 => return Ok(None),
                None | Some(b'\n') => break,
                Some(byte) if length < MAX_REQUEST_BYTES => bytes.push(byte),
                Some(_) => {}
            }
            length += 1;
        }
        self.decode(number, bytes, length).map(Some)
    }

    /// The next byte, with any line break as LF. For a reader that does not go by lines.
    pub fn byte(&mut self) -> io::Result<Option<u8>> {
        let Some(&byte) = self.source.fill_buf()?.first() else { return Ok(None) };
        self.source.consume(1);
        if std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n' {
            return self.byte();
        }
        let ends_line = byte == b'\n' || byte == b'\r';
        self.number += usize::from(ends_line);
        Ok(Some(if ends_line { b'\n' } else { byte }))
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// Makes a line of `bytes`, which are the beginning of a row of `length` bytes. Text in an
    /// unknown or wrong encoding ends the file, since its other rows would be misread too.
    pub fn decode(&mut self, number: usize, mut bytes: Vec<u8>, length: usize) -> io::Result<Line> {
        if length > MAX_REQUEST_BYTES {
            bytes.truncate(EXCERPT_BYTES);
            let fault = Some(format!("the row is over the limit of {MAX_REQUEST_BYTES} bytes"));
            return Ok(Line { number, text: String::from_utf8_lossy(&bytes).into_owned(), fault });
        }
        let text = match (String::from_utf8(bytes), self.named) {
            (Ok(text), None) => text,
            // Decoders write U+FFFD for invalid bytes. Only a Unicode file can mean that character.
            (Ok(text), Some(named))
                if named.output_encoding() == UTF_8 || !text.contains('\u{fffd}') =>
            {
                text
            }
            (Err(error), None) => self.decode_legacy(number, error.as_bytes())?,
            (_, Some(named)) => {
                let name = named.name();
                return Err(invalid(format!(
                    "line {number} is not {name}; name another --encoding"
                )));
            }
        };
        Ok(Line { number, text, fault: None })
    }

    fn decode_legacy(&mut self, number: usize, bytes: &[u8]) -> io::Result<String> {
        let detector = match self.detector.take() {
            Some(detector) => detector,
            None => {
                let mut ahead = self.peek(DETECTION_BYTES)?;
                // Half a character at the end would rule out the right encoding.
                if ahead.len() == DETECTION_BYTES {
                    ahead.truncate(ahead.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0));
                }
                Detector::new(&ahead)
            }
        };
        let text = self.detector.insert(detector).decode(bytes).map_err(|undecided| {
            invalid(format!(
                "line {number} {undecided}. If that is right, add --encoding {}; if not, name \
                 another, such as windows-1252, or save the file as UTF-8",
                undecided.label()
            ))
        })?;
        self.first_legacy.get_or_insert_with(|| (number, sample(&text)));
        Ok(text)
    }

    pub fn put_back(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.ahead.push_front(line));
    }
}

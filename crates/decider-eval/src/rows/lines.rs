//! From bytes to numbered lines of text.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use decider_core::limits::MAX_REQUEST_BYTES;
use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::invalid;

/// Of a row that is too long, this much is kept to show which it was.
const EXCERPT_BYTES: usize = 200;

#[derive(Clone)]
pub struct Line {
    pub number: usize,
    /// Without its line break.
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
    /// The first line that was not UTF-8.
    pub first_legacy: Option<usize>,
}

impl Lines {
    pub fn new(source: Box<dyn Read>, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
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
            first_legacy: None,
        })
    }

    /// The first kilobyte.
    pub fn beginning(&self) -> &str {
        &self.beginning
    }

    /// Lines end with LF, CRLF or CR.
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
        Ok(Some(self.decode(number, bytes, length)))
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

    /// `bytes` are the first of `length`.
    pub fn decode(&mut self, number: usize, mut bytes: Vec<u8>, length: usize) -> Line {
        if length > MAX_REQUEST_BYTES {
            bytes.truncate(EXCERPT_BYTES);
            let fault = Some(format!("the row is over the limit of {MAX_REQUEST_BYTES} bytes"));
            return Line { number, text: String::from_utf8_lossy(&bytes).into_owned(), fault };
        }
        let text = String::from_utf8(bytes).unwrap_or_else(|error| {
            self.first_legacy.get_or_insert(number);
            WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned()
        });
        Line { number, text, fault: None }
    }

    pub fn put_back(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.ahead.push_front(line));
    }
}

//! Text that is not UTF-8, in a file that does not name its encoding.
//!
//! chardetng guesses the encoding. On a few words it is often wrong, and a wrong guess would be
//! scored as if it were the user's text. So only Windows-1252 is read on a guess. Any other guess
//! stops the run, with a sample by which the user can judge it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_8859_4, WINDOWS_1252};

/// The length of the sample in a message.
const SAMPLE_CHARACTERS: usize = 40;

/// Decodes the lines of one file that are not UTF-8. Its guess rests on all that it has been shown.
pub struct Detector(Box<EncodingDetector>);

/// A line that does not seem to be Windows-1252.
#[derive(Debug, thiserror::Error)]
#[error("is not UTF-8; it looks like {}, in which it has {sample:?}", self.label())]
pub struct Undecided {
    guess: &'static Encoding,
    sample: String,
}

impl Undecided {
    /// The guess, as `--encoding` takes it.
    pub fn label(&self) -> String {
        self.guess.name().to_lowercase()
    }
}

impl Detector {
    /// A detector that has seen the lines of `text`, because one line alone says too little.
    pub fn new(text: &[u8]) -> Self {
        let mut detector = Self(Box::new(EncodingDetector::new(Iso2022JpDetection::Deny)));
        lines(text)
            .filter(|line| str::from_utf8(line).is_err())
            .for_each(|line| detector.see(line));
        detector
    }

    /// Feeds chardetng the words of `line` that have letters beyond ASCII. Symbols say nothing
    /// about the language, and mislead it: it would take `£5` for the Polish `Ł5`.
    fn see(&mut self, line: &[u8]) {
        let is_letter = |character: char| !character.is_ascii() && character.is_alphabetic();
        for word in line.split(u8::is_ascii_whitespace).filter(|word| !word.is_ascii()) {
            if WINDOWS_1252.decode_without_bom_handling(word).0.contains(is_letter) {
                self.0.feed(word, false);
                self.0.feed(b" ", false);
            }
        }
    }

    /// `line` as Windows-1252, unless it would read otherwise in the encoding that is guessed.
    pub fn decode(&mut self, line: &[u8]) -> Result<String, Undecided> {
        self.see(line);
        let guess = self.0.guess(None, Utf8Detection::Deny);
        let [western, guessed] =
            [WINDOWS_1252, guess].map(|own| own.decode_without_bom_handling(line).0);
        // chardetng takes `naïve` for ISO-8859-4, which no spreadsheet writes.
        if western == guessed || guess == ISO_8859_4 {
            return Ok(western.into_owned());
        }
        Err(Undecided { guess, sample: sample(&guessed) })
    }
}

/// The beginning of `text` from its first word that is not ASCII.
pub fn sample(text: &str) -> String {
    let first = text.find(|character: char| !character.is_ascii()).unwrap_or(0);
    let start = text[..first].trim_end_matches(|character: char| character.is_ascii_alphabetic());
    text[start.len()..].trim_end().chars().take(SAMPLE_CHARACTERS).collect()
}

/// A whole file as text: UTF-16 if its BOM says so, and otherwise line by line as rows are read.
pub fn decode_file(bytes: &[u8]) -> Result<String, Undecided> {
    if let Some((encoding, _)) = Encoding::for_bom(bytes)
        && let (text, false) = encoding.decode_with_bom_removal(bytes)
    {
        return Ok(text.into_owned());
    }
    let mut detector = Detector::new(bytes);
    let decode =
        |line| str::from_utf8(line).map_or_else(|_| detector.decode(line), |text| Ok(text.into()));
    lines(bytes).map(decode).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
}

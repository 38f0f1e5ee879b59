//! The model card of a converted folder, which the Hub shows as its page.

use decider_convert::hub::{ENDPOINT, is_commit, is_id};
use decider_core::Dialect;
use decider_model::folder::{FIT, Manifest, Origin, total_size};

use crate::error::size;

/// The card's name in its folder.
pub const MODEL_CARD: &str = "README.md";
/// The line of front matter that marks a card as written by `convert`.
const LIBRARY: &str = "library_name: decider-wgpu";
/// The labels of the rows that [`file_rows`] writes.
const DOWNLOAD: &str = "Download";
const TOWER: &str = "With the first image";
const FITTED: &str = "Fit";
const MODEL_ID: &str = "Model id";

/// The licences that the sources' own cards name.
#[derive(Default)]
pub(crate) struct Licences {
    pub checkpoint: Option<String>,
    /// The licence of the base model or of the GGUF file.
    pub torso: Option<String>,
}

/// Whether `text` is a card that a conversion wrote, edited since or not.
pub fn is_model_card(text: &str) -> bool {
    front_matter(text).any(|line| line == LIBRARY)
}

/// The identifier under `license` in a card, such as `apache-2.0`.
pub(crate) fn licence_in(card: &str) -> Option<String> {
    let value = front_matter(card).find_map(|line| line.strip_prefix("license:"))?;
    let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".+-".contains(c);
    (value.starts_with(char::is_alphabetic) && value.chars().all(is_plain))
        .then(|| value.to_ascii_lowercase())
}

fn front_matter(card: &str) -> impl Iterator<Item = &str> {
    let mut lines = card.trim_start_matches('\u{feff}').trim_start().lines().map(str::trim_end);
    let has_any = lines.next() == Some("---");
    lines.take_while(move |&line| has_any && line != "---")
}

pub(crate) fn write(manifest: &Manifest, licences: &Licences) -> String {
    let Manifest { checkpoint, quantization, .. } = manifest;
    let mut card = format!("---\n{LIBRARY}\npipeline_tag: zero-shot-classification\n");
    if let Some(licence) = &licences.checkpoint {
        card += &format!("license: {licence}\n");
    }
    if is_on_hub(checkpoint) {
        card += &format!("base_model: {}\nbase_model_relation: quantized\n", checkpoint.repository);
    }
    let (name, format, method) = (code(&manifest.name), quantization.format, quantization.method);
    card += &format!(
        "---\n\n# {name} at {format}\n\n\
         A decider model, converted for decider-wgpu, which runs it natively and in a browser. Give \
         this repository's name to `decider-wgpu ask`, or to `Decider.load` in the npm package.\n\n\
         | | |\n| --- | --- |\n| Weights | `{format}`, {method} |\n{}",
        file_rows(manifest),
    );

    let row = |part: &str, source: String, licence: &Option<String>| {
        let licence = licence.as_deref().map_or("Not found; check before you publish".into(), code);
        format!("| {part} | {source} | {licence} |\n")
    };
    card += "\n## Source and licence\n\n| Part | Source | Licence, by its own card |\n| --- | --- | --- |\n";
    card += &row("Checkpoint", link(checkpoint), &licences.checkpoint);
    card += &match &manifest.config.gguf {
        Some(gguf) => {
            let place = gguf.repository.as_ref().map(|origin| format!(" in {}", link(origin)));
            row("Merged torso", code(&gguf.file) + &place.unwrap_or_default(), &licences.torso)
        }
        None if manifest.config.dialect != Dialect::Pointer => {
            format!(
                "| Base model | {} | Not read: the checkpoint holds the weights |\n",
                link(&manifest.base)
            )
        }
        None => row("Base model", link(&manifest.base), &licences.torso),
    };
    card + "\n## Measured error\n\n" + &measures(manifest)
}

/// `card` with its sizes and its model id brought up to date for `manifest`. Any edits to the rest of
/// it are kept.
pub(crate) fn update(card: &str, manifest: &Manifest) -> String {
    let line = |line: &str| match line.split('|').nth(1).map(str::trim) {
        Some(MODEL_ID) => file_rows(manifest),
        Some(DOWNLOAD | TOWER | FITTED) => String::new(),
        _ => line.to_owned(),
    };
    card.split_inclusive('\n').map(line).collect()
}

/// The rows of the card's first table that depend on which files the folder has.
fn file_rows(manifest: &Manifest) -> String {
    let mut rows = format!("| {DOWNLOAD} | {} |\n", size(total_size(manifest.text_files())));
    if let tower @ 1.. = total_size(&manifest.vision_records) {
        rows += &format!("| {TOWER} | {} more |\n", size(tower));
    }
    if manifest.fit().is_some() {
        rows += &format!("| {FITTED} | `{FIT}` corrects the answers to its own questions |\n");
    }
    rows + &format!("| {MODEL_ID} | `{}` |\n", manifest.id())
}

fn measures(manifest: &Manifest) -> String {
    let mut text = match manifest.accuracy() {
        Some(found) => format!(
            "Against the unquantized model, on the {} questions that `manifest.json` records. A \
             question's error is the largest difference in any of its probabilities.\n\n\
             | Mean error | Largest error | Answers changed |\n| --- | --- | --- |\n\
             | {:.4} | {:.4} | {} |\n",
            found.questions,
            found.mean_error,
            found.largest_error,
            found.changed.len(),
        ),
        None if manifest.quantization.format == crate::Format::F32 => {
            "The weights are not quantized.\n".to_owned()
        }
        None => "Not measured: the conversion did not run the unquantized model.\n".to_owned(),
    };
    if let Some(check) = manifest.published_check() {
        let verdict = match check.passed {
            Some(true) => "It gives the release's published answers",
            _ => "**It does not give the release's published answers**",
        };
        text += &format!("\n{verdict}: {}.\n", check.detail);
    }
    text + "\n`decider-wgpu verify` checks the files and the answers on your own device.\n"
}

fn is_on_hub(origin: &Origin) -> bool {
    is_id(&origin.repository) && origin.revision.as_deref().is_some_and(is_commit)
}

/// A source on the Hub at its commit, or else its name without the path that leads to it.
fn link(origin: &Origin) -> String {
    match (&origin.repository, &origin.revision) {
        (id, Some(commit)) if is_on_hub(origin) => {
            format!("[`{id}`]({ENDPOINT}/{id}/tree/{commit}) at `{}`", &commit[..8])
        }
        (name, _) => code(name.rsplit(['/', '\\']).next().unwrap_or_default()),
    }
}

/// `text` in a code span that it cannot end, within a table's cell that it cannot end either.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(|c: char| c.is_control() || "`|".contains(c), "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_licence_is_read_from_the_front_matter_alone() {
        for card in [
            "---\nlicense: apache-2.0\n---\n",
            "\u{feff}\n---\r\ntags: [a]\r\nlicense: \"Apache-2.0\" # as the base\r\n---\r\n",
        ] {
            assert_eq!(licence_in(card).as_deref(), Some("apache-2.0"), "{card}");
        }
        for card in ["license: mit", "---\n---\nlicense: mit", "---\nlicense: [a](b)\n---"] {
            assert_eq!(licence_in(card), None, "{card}");
        }
    }

    #[test]
    fn a_name_stays_text() {
        assert_eq!(code("a`|\n<b>"), "`a___<b>`");
    }
}

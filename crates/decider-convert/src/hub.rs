//! Names and addresses on the Hugging Face Hub.

/// The Hub's own address.
pub const ENDPOINT: &str = "https://huggingface.co";

/// A known release, pinned to one commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// Its Hub id.
    pub id: &'static str,
    /// What the id means without a revision. `@main` asks for the newest instead.
    pub commit: &'static str,
}

macro_rules! pinned {
    ($($name:literal at $commit:literal,)*) => {
        &[$(Pinned { id: concat!("StrandsAgents/strands-decider-", $name), commit: $commit }),*]
    };
}

/// The known releases.
pub const PINNED: &[Pinned] = pinned![
    "2B-hobson-v19" at "bb282d786bc251fd4e3068de3ada9ddbb38127cd",
    "2B-hobson-v21" at "2b52a6235c1b8306bbfa30b00b9d4b74b63a39f5",
    "2B-qwen3.5-v1-2610" at "216d1ccb46a9e9b036eb9187b248db98480f77d4",
    "E2B-gemma4-v1-2610" at "d383ecf8534b13d49b3b567a1b66f88fca6d50ba",
    "E4B-gemma4-v1-2610" at "1344d44397c457f3be34b8ff15c593b41248c6bf",
    "12B-gemma4-v1-2610" at "1202634aec54c890c3e11b8747db62195f116006",
    "26B-A4B-gemma4-v1-2610" at "3ca5dfe2d5aa758ae162b6249729181f1d13ed65",
    "E2B-gemma4-v2-2611" at "a5f32ea1bffe2e91c25c0c641d444e8115e28212",
    "E4B-gemma4-v2-2611" at "1717bca732ba4ef8c8c531fbc9875fafaf858811",
    "12B-gemma4-v2-2611" at "41d5dc0d20a4deb2835690eb7529ee92463f6c9f",
    "26B-A4B-gemma4-v2-2611" at "099eb33e6c4ac0dafc967f73c0042a0cf3e78758",
    "31B-gemma4-v2-2611" at "ddaf9e068f5277e17a3e1d7ae7ffdecbd67fbebb",
];

/// Whether `text` has the form `org/name`.
pub fn is_id(text: &str) -> bool {
    text.split_once('/').is_some_and(|(org, name)| is_name(org) && is_name(name))
}

/// Whether `text` could name a branch, a tag or a commit.
pub fn is_revision(text: &str) -> bool {
    text.split('/').all(is_name)
}

/// Whether `revision` is a full commit hash.
pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.chars().all(|c| c.is_ascii_hexdigit())
}

/// The revision that `id` means when none is named.
pub fn default_revision(id: &str) -> &'static str {
    let release = PINNED.iter().find(|release| id.eq_ignore_ascii_case(release.id));
    release.map_or("main", |release| release.commit)
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

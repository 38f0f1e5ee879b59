//! The two ways that clients send pictures: the reference's `images`, and TypeSafe's `assets`.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Question, Request, mismatch, object};
use crate::limits::MAX_IMAGES;
use crate::{Image, ImageError, Json, RequestError};

/// Files that came beside a request's JSON, by name: the other parts of a multipart body.
pub type Parts = IndexMap<String, Arc<[u8]>>;

/// An image that came beside a request's JSON, which names it as `{"part": NAME}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// A PNG, JPEG, WebP or GIF file.
    File(Arc<[u8]>),
    /// Raw pixels, as [`Image::from_rgba`] takes them.
    Pixels {
        /// The width in pixels.
        width: u32,
        /// The height in pixels.
        height: u32,
        /// Four bytes to a pixel, row by row from the top.
        rgba: Arc<[u8]>,
    },
}

impl Part {
    fn image(&self) -> Result<Image, ImageError> {
        match self {
            Self::File(file) => Image::new(Arc::clone(file)),
            Self::Pixels { width, height, rgba } => {
                Image::from_rgba(*width, *height, Arc::clone(rgba))
            }
        }
    }
}

/// Gives `request` the pictures of its `images` and `assets` fields. Each part must be one of them.
pub(super) fn attach(
    request: &mut Request,
    [images, assets]: [Json; 2],
    parts: &IndexMap<&str, Part>,
) -> Result<(), RequestError> {
    let images = match images {
        Json::Null => Vec::new(),
        Json::Array(images) => images,
        other => return Err(mismatch(&["images"], "an array", &other)),
    };
    let mut assets = match assets {
        Json::Null => IndexMap::new(),
        Json::Array(items) if items.is_empty() => IndexMap::new(),
        other => object(other, &["assets"])?,
    };
    check_count(images.len() + assets.len(), if assets.is_empty() { "images" } else { "assets" })?;

    let mut unused: Vec<&str> = parts.keys().copied().collect();
    let mut read = |json: &Json, path: &[&str]| {
        let invalid = |reason: &str| RequestError::invalid(path, reason);
        let image = match (json, member(json, "data_base64"), member(json, "part")) {
            _ if member(json, "type").is_some_and(|kind| kind != "image") => {
                return Err(invalid("its type must be \"image\""));
            }
            (Json::String(text), ..) => Image::from_base64(text),
            (_, Some(text), None) => Image::from_base64(text),
            (_, None, Some(name)) => {
                unused.retain(|other| *other != name);
                parts.get(name).ok_or_else(|| invalid("its part was not sent"))?.image()
            }
            _ => return Err(invalid("expected base64, or an object with data_base64 or part")),
        };
        image.map_err(|error| invalid(&error.to_string()))
    };
    for (index, json) in images.iter().enumerate() {
        request.images.push(read(json, &["images", &index.to_string()])?);
    }
    let names = label(request, assets.keys().cloned().collect())?;
    for name in names {
        let json = assets.swap_remove(&name).unwrap_or_default();
        request.images.push(read(&json, &["assets", &name])?);
    }
    unused.first().map_or(Ok(()), |name| {
        let reason = format!("the part {name:?} is named by neither images nor assets");
        Err(RequestError::invalid(&["assets"], reason))
    })
}

pub(super) fn check_count(count: usize, field: &str) -> Result<(), RequestError> {
    if count <= MAX_IMAGES {
        return Ok(());
    }
    Err(RequestError::invalid(
        &[field],
        format!("expected at most {MAX_IMAGES} images, found {count}"),
    ))
}

fn member<'a>(json: &'a Json, key: &str) -> Option<&'a str> {
    let Json::Object(members) = json else { return None };
    if let Json::String(text) = members.get(key)? { Some(text) } else { None }
}

/// TypeSafe's clients write an asset's name into the text, and the model reads its images before
/// the state. So each name becomes `[image N]`. Returns the names in the order of their numbers.
fn label(request: &mut Request, mut names: Vec<String>) -> Result<Vec<String>, RequestError> {
    if names.is_empty() {
        return Ok(names);
    }
    // Longer names are matched first, so that `photo` is not found in `photo 2`.
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let only_names = |json: &Json| {
        let Json::String(text) = json else { return false };
        names.iter().fold(text.clone(), |text, name| text.replace(name, "")).trim().is_empty()
    };
    let is_blank = match &request.state {
        Json::Array(items) => !items.is_empty() && items.iter().all(only_names),
        other => only_names(other),
    };

    let mut labels = Labels { names: &names, first: request.images.len() + 1, found: Vec::new() };
    labels.replace(&mut request.state);
    request.questions.values_mut().for_each(|question| labels.replace(question.contents().0));
    let found = labels.found.clone();
    if let Some(name) = names.iter().find(|name| !found.contains(name)) {
        let reason = "it must be named in the state or in a question's instructions";
        return Err(RequestError::invalid(&["assets", name], reason));
    }
    let criteria = request.questions.values_mut().flat_map(|question| question.contents().1);
    criteria.for_each(|description| labels.replace(description));
    if is_blank {
        request.state = "".into();
    }
    Ok(found)
}

struct Labels<'a> {
    names: &'a [String],
    /// The number of the first name that is found.
    first: usize,
    found: Vec<String>,
}

impl Labels<'_> {
    fn replace(&mut self, json: &mut Json) {
        match json {
            Json::String(text) => *text = self.replaced(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.replace(item)),
            Json::Object(members) => members.values_mut().for_each(|member| self.replace(member)),
            _ => {}
        }
    }

    fn replaced(&mut self, text: &str) -> String {
        let in_word = |at: usize| {
            let around = text.as_bytes().get(at.wrapping_sub(1)..at + 1);
            around.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
        };
        let is_whole = |&(at, name): &(usize, &str)| !in_word(at) && !in_word(at + name.len());
        // Each search goes on where it ended, so that many mentions take linear time.
        let named = self.names.iter().filter(|name| !name.is_empty());
        let mut searches: Vec<_> =
            named.map(|name| text.match_indices(name).filter(is_whole).peekable()).collect();
        let (mut out, mut done) = (String::new(), 0);
        loop {
            let next = searches.iter_mut().filter_map(|search| {
                while search.next_if(|&(at, _)| at < done).is_some() {}
                search.peek().copied()
            });
            let Some((at, name)) = next.min_by_key(|&(at, _)| at) else { break };
            let index = self.found.iter().position(|found| found == name).unwrap_or_else(|| {
                self.found.push(name.to_owned());
                self.found.len() - 1
            });
            out += &format!("{}[image {}]", &text[done..at], self.first + index);
            done = at + name.len();
        }
        out + &text[done..]
    }
}

impl Question {
    /// The instructions, and the options' descriptions.
    fn contents(&mut self) -> (&mut Json, Vec<&mut Json>) {
        match self {
            Self::Noul { instructions, criteria } | Self::Choice { instructions, criteria } => {
                (instructions, criteria.values_mut().collect())
            }
            Self::Score { instructions, criteria } => (instructions, criteria.iter_mut().collect()),
        }
    }
}

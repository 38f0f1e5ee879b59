//! What both versions' prompts do with a request's images.

use std::sync::Arc;

use crate::{Image, ImageError, Picture, PlacedImage, Request, RequestError};

/// Makes a fault of the request's image number `index` into the request's.
pub(super) fn refusal(index: usize) -> impl FnOnce(ImageError) -> RequestError {
    move |error| RequestError::invalid(&["images", &index.to_string()], error.to_string())
}

/// Adds an image's line to `state`: so many placeholders between two marks. They go in by id, so
/// one that is typed in the text is never taken for an image. Returns where the first one is.
pub(super) fn push_line(state: &mut Vec<u32>, ids: [u32; 3], tokens: usize) -> u32 {
    let [before, placeholder, after] = ids;
    state.push(before);
    let start = state.len() as u32;
    state.extend(std::iter::repeat_n(placeholder, tokens).chain([after]));
    start
}

/// The pictures of `request`, whose placeholders begin at `starts`. Pixels cost far more than text,
/// so call this only when nothing else can be refused.
pub(super) fn decode(
    request: &Request,
    starts: &[u32],
    picture: impl Fn(&Image) -> Result<Picture, ImageError>,
) -> Result<Vec<PlacedImage>, RequestError> {
    let place = |(index, (image, &start))| {
        Ok(PlacedImage { start, picture: Arc::new(picture(image).map_err(refusal(index))?) })
    };
    request.images.iter().zip(starts).enumerate().map(place).collect()
}

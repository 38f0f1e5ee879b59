//! What both versions' prompts do with a request's images.

use std::sync::Arc;

use crate::{Image, ImageError, Picture, PlacedImage, Request, RequestError};

/// Turns an error in image number `index` into an error of the request.
pub(super) fn refusal(index: usize) -> impl FnOnce(ImageError) -> RequestError {
    move |error| RequestError::invalid(&["images", &index.to_string()], error.to_string())
}

/// Adds an image's line to `state`: `tokens` placeholders between a start and an end token. Returns
/// the first placeholder's index. Images are found by it, so a placeholder typed as text is
/// harmless.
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

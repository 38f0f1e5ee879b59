//! What a request may hold. Anything beyond a limit is refused before the model runs.

/// Bytes of JSON in one request.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
/// Arrays and objects inside each other, counting the request's own object.
pub const MAX_NESTING: usize = 128;
/// Values of any kind in one JSON document. In memory each can be a hundred times its text.
pub const MAX_JSON_VALUES: usize = 2_000_000;
/// Questions in one request.
pub const MAX_QUESTIONS: usize = 1024;
/// Bytes of all of a request's instructions and options together, as the model reads them.
pub const MAX_QUESTION_BYTES: usize = 2 << 20;
/// Options of a choice question.
pub const MAX_OPTIONS: usize = 255;
/// Levels of a score question.
pub const MAX_LEVELS: usize = 10;
/// States in one batch request.
pub const MAX_STATES: usize = 1024;
/// Images in one request.
pub const MAX_IMAGES: usize = 4;
/// Bytes of one image file.
pub const MAX_IMAGE_BYTES: usize = 16 << 20;
/// Pixels of one image, by its header.
pub const MAX_IMAGE_PIXELS: usize = 4096 * 4096;
/// Pixels along one side of an image, for Gemma 4. The width is resized first, so without this
/// limit an image one pixel wide could take 2.4 GB between the two steps.
pub const MAX_IMAGE_SIDE: usize = 65_536;
/// An image's longer side over its shorter, for Qwen3.5.
pub const MAX_IMAGE_ASPECT: usize = 200;
/// For Qwen3.5, a larger image is scaled down until its longer side has this many pixels.
pub const IMAGE_LONG_SIDE: usize = 448;

//! From a request's body to its JSON and its files, within the limits.

use std::convert::Infallible;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use decider_core::limits::{MAX_IMAGES, MAX_REQUEST_BYTES};
use decider_core::{Parts, RequestError};
use futures_lite::{future, stream};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::refusal::Refusal;

/// The memory budget of all requests together, whether they are being read, waiting or running.
pub const MAX_BYTES_IN_FLIGHT: usize = 128 << 20;
/// About the most that one parsed value takes, beyond its text.
const VALUE_BYTES: usize = 200;
/// The time limit for a whole body.
const UPLOAD_TIME: Duration = Duration::from_secs(30);
/// The longest pause within a body.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Encoding {
    Identity,
    Gzip,
    Zstd,
}

/// A body as it was sent.
pub struct Upload {
    bytes: Vec<u8>,
    encoding: Encoding,
    /// The boundary between its parts, if the body is multipart.
    boundary: Option<String>,
    held: Held,
}

/// A body after it has been decompressed and split into its parts.
pub struct Content {
    pub json: Vec<u8>,
    /// The other parts of a multipart body.
    pub parts: Parts,
}

/// A share of [`MAX_BYTES_IN_FLIGHT`].
pub struct Held(OwnedSemaphorePermit);

/// A picture has a token for each square of 32 pixels.
const PIXELS_PER_TOKEN: usize = 32 * 32;

impl Held {
    fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > MAX_REQUEST_BYTES {
            return Err(RequestError::TooLarge { limit: MAX_REQUEST_BYTES }.into());
        }
        self.add(bytes.saturating_sub(self.0.num_permits()))
    }

    /// Reserves memory for `json` once it is parsed. Its values are counted without parsing, since
    /// all but the outermost follow a comma or an opening bracket.
    fn add_values_of(&mut self, json: &[u8]) -> Result<(), Refusal> {
        let values = json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        // The cap admits one huge request at a time, and leaves room for ordinary ones beside it.
        self.add((values * VALUE_BYTES).min(MAX_BYTES_IN_FLIGHT - 2 * MAX_REQUEST_BYTES))
    }

    /// Reserves memory for a request's tokens and its decoded pictures, at three bytes a pixel.
    pub fn add_prompt(&mut self, prepared: &decider::Prepared) -> Result<(), Refusal> {
        let images = prepared.prompt().groups.iter().take(1).flat_map(|group| &group.images);
        let pixels = images.map(|image| image.picture.tokens() as usize * PIXELS_PER_TOKEN);
        self.add(3 * pixels.sum::<usize>() + size_of::<u32>() * prepared.tokens())
    }

    fn add(&mut self, bytes: usize) -> Result<(), Refusal> {
        let permit = Arc::clone(self.0.semaphore()).try_acquire_many_owned(bytes as u32);
        self.0.merge(permit.map_err(|_| Refusal::queue_full())?);
        Ok(())
    }
}

impl Upload {
    pub async fn receive(request: Request, budget: &Arc<Semaphore>) -> Result<Self, Refusal> {
        let (parts, mut body) = request.into_parts();
        let received = Self::read(&parts.headers, &mut body, budget).await;
        if received.is_err() {
            discard(body);
        }
        received
    }

    async fn read(
        headers: &HeaderMap,
        body: &mut Body,
        budget: &Arc<Semaphore>,
    ) -> Result<Self, Refusal> {
        let (boundary, encoding) = (boundary(headers)?, encoding(headers)?);
        let nothing = Arc::clone(budget).try_acquire_many_owned(0);
        let mut held = Held(nothing.map_err(|_| Refusal::queue_full())?);
        if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
            return Err(RequestError::TooLarge { limit: MAX_REQUEST_BYTES }.into());
        }
        let (mut bytes, deadline) = (Vec::new(), Instant::now() + UPLOAD_TIME);
        let too_slow = |_| {
            let message =
                format!("a body must arrive within {UPLOAD_TIME:?}, with no pause of {PAUSE:?}");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "upload_too_slow", message)
        };
        while let Some(frame) = timeout_at(deadline.min(Instant::now() + PAUSE), body.frame())
            .await
            .map_err(too_slow)?
        {
            let data = frame.map_err(unreadable)?.into_data().unwrap_or_default();
            held.grow_to(bytes.len() + data.len())?;
            bytes.extend_from_slice(&data);
        }
        Ok(Self { bytes, encoding, boundary, held })
    }

    /// Decompresses and splits the body. This can take a while, so call it off the thread that
    /// speaks HTTP.
    pub fn decode(self) -> Result<(Content, Held), Refusal> {
        let Self { bytes, encoding, boundary, mut held } = self;
        let bytes = match encoding {
            Encoding::Identity => bytes,
            Encoding::Gzip => bounded(flate2::bufread::MultiGzDecoder::new(&bytes[..]), Vec::new())
                .map_err(unreadable)?,
            Encoding::Zstd => unzstd(&bytes).map_err(unreadable)?,
        };
        held.grow_to(bytes.len())?;
        let content = match boundary {
            Some(boundary) => future::block_on(split(bytes, boundary))?,
            None => Content { json: bytes, parts: Parts::new() },
        };
        held.add_values_of(&content.json)?;
        Ok((content, held))
    }
}

/// Drains a refused body for a few seconds. A client that is cut off while sending never sees the
/// reply.
pub fn discard(mut body: Body) {
    tokio::spawn(timeout(PAUSE, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// Appends to `out`, stopping one byte past the limit.
fn bounded(decoder: impl Read, mut out: Vec<u8>) -> io::Result<Vec<u8>> {
    decoder.take((MAX_REQUEST_BYTES + 1 - out.len()) as u64).read_to_end(&mut out)?;
    Ok(out)
}

fn unzstd(mut frames: &[u8]) -> io::Result<Vec<u8>> {
    let (mut out, mut state) = (Vec::new(), ruzstd::decoding::FrameDecoder::new());
    // A whole window is decoded before its first byte is given out.
    state.set_max_window_size(MAX_REQUEST_BYTES as u64);
    while !frames.is_empty() && out.len() <= MAX_REQUEST_BYTES {
        let decoder = ruzstd::decoding::StreamingDecoder::new_with_decoder(&mut frames, &mut state);
        out = bounded(decoder.map_err(io::Error::other)?, out)?;
        let sent = state.get_checksum_from_data().filter(|_| out.len() <= MAX_REQUEST_BYTES);
        if sent.is_some() && sent != state.get_calculated_checksum() {
            return Err(io::Error::other("its zstd checksum does not match"));
        }
    }
    Ok(out)
}

/// TypeSafe's SDKs send the JSON as the part `request`, and each image as a part of its own.
async fn split(bytes: Vec<u8>, boundary: String) -> Result<Content, Refusal> {
    let mut fields = multer::Multipart::new(stream::once(Ok::<_, Infallible>(bytes)), boundary);
    let mut parts = Parts::new();
    while let Some(field) = fields.next_field().await.map_err(unreadable)? {
        let name = field.name().unwrap_or_default().to_owned();
        if parts.contains_key(&name) {
            return Err(unreadable(format!("it has two parts named {name:?}")));
        }
        if parts.len() > MAX_IMAGES {
            let reason = format!("expected at most {MAX_IMAGES} images, found more parts");
            return Err(RequestError::Invalid { path: vec!["assets".to_owned()], reason }.into());
        }
        parts.insert(name, field.bytes().await.map_err(unreadable)?[..].into());
    }
    let json = parts
        .shift_remove("request")
        .ok_or_else(|| unreadable("it has no part named `request`"))?;
    Ok(Content { json: json.to_vec(), parts })
}

fn boundary(headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let sent = text(headers, header::CONTENT_TYPE);
    let essence = sent.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match essence.split_once('/') {
        Some(("application", kind)) if kind == "json" || kind.ends_with("+json") => Ok(None),
        Some(("multipart", "form-data")) => {
            multer::parse_boundary(sent).map(Some).map_err(unreadable)
        }
        _ => Err(unsupported("Content-Type must be application/json or multipart/form-data")),
    }
}

fn encoding(headers: &HeaderMap) -> Result<Encoding, Refusal> {
    match text(headers, header::CONTENT_ENCODING).to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(Encoding::Identity),
        "gzip" | "x-gzip" => Ok(Encoding::Gzip),
        "zstd" => Ok(Encoding::Zstd),
        _ => Err(unsupported("Content-Encoding must be zstd or gzip, or left out")),
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> String {
    headers
        .get(name)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        .unwrap_or_default()
}

fn unreadable(reason: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        "unreadable_body",
        format!("the body cannot be read: {reason}"),
    )
}

fn unsupported(message: &str) -> Refusal {
    Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message)
}

//! Timers, and what JavaScript does better than wasm.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use decider::{EngineError, Pending, RangeReader, Runtime};
use decider_model::folder::{hex, sha256};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageChannel, SubtleCrypto};

use super::{Platform, property};

/// The longest delay of `setTimeout`. With a longer one it fires at once.
const LONGEST_TIMER: Duration = Duration::from_millis(i32::MAX as u64);

pub(super) struct WebRuntime(pub Platform);

impl Runtime for WebRuntime {
    fn sleep(&self, time: Duration) -> Pending<'static, ()> {
        Box::pin(gloo_timers::future::sleep(time.min(LONGEST_TIMER)))
    }

    /// Yields by posting a message to this worker, which is handled after those that have arrived.
    /// A timer could add 4 ms.
    fn yield_now(&self) -> Pending<'static, ()> {
        Box::pin(async {
            let Ok(channel) = MessageChannel::new() else { return };
            let heard =
                Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
            if channel.port2().post_message(&JsValue::NULL).is_ok() {
                let _ = JsFuture::from(heard).await;
            }
            channel.port1().close();
        })
    }

    /// Hashes with Web Crypto, which is several times faster than wasm. Only a secure context has
    /// that, so elsewhere Rust hashes.
    fn sha256<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, String> {
        let by_platform = async move {
            let subtle: SubtleCrypto =
                property(&property(&js_sys::global(), "crypto")?, "subtle")?.unchecked_into();
            let digest =
                JsFuture::from(subtle.digest_with_str_and_u8_array("SHA-256", bytes).ok()?);
            Some(hex(&Uint8Array::new(&digest.await.ok()?).to_vec()))
        };
        Box::pin(async move { by_platform.await.unwrap_or_else(|| sha256(bytes)) })
    }

    fn browser(&self) -> String {
        self.0.browser()
    }

    fn hold(&self, bytes: Bytes) -> Arc<dyn RangeReader> {
        Arc::new(Outside(Uint8Array::from(&bytes[..])))
    }
}

/// Bytes in JavaScript's memory, which has no limit of 4 GiB.
struct Outside(Uint8Array);

impl RangeReader for Outside {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, EngineError> {
        Ok(self.0.subarray(offset as u32, offset.saturating_add(length) as u32).to_vec().into())
    }
}

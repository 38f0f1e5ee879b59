//! Asking a loaded model.

use std::collections::HashMap;

use decider::{Decider, EngineError, Error, Fit, Policy, Prepared, Request};
use decider_core::Part;
use futures_lite::future;
use js_sys::{Promise, Uint8Array};
use tsify::Ts;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::failure::Failure;
use crate::values::{Description, TokenCount, Verification};

#[wasm_bindgen]
extern "C" {
    /// The images beside a request's JSON, by name: files, or 8-bit pixels.
    #[wasm_bindgen(
        extends = js_sys::Map,
        typescript_type = "ReadonlyMap<string, Uint8Array | { width: number; height: number; rgba: Uint8Array }>"
    )]
    pub type Parts;

    type Pixels;
    #[wasm_bindgen(method, getter)]
    fn width(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter)]
    fn height(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter)]
    fn rgba(this: &Pixels) -> Uint8Array;
}

/// A loaded model behind its queue. Calls may overlap.
#[wasm_bindgen]
pub struct Model(pub(crate) Decider);

#[wasm_bindgen]
impl Model {
    /// The model and its device.
    pub fn description(&self) -> Result<Ts<Description>, Failure> {
        Ok(Ts::from_rust(&self.0.description().into())?)
    }

    /// The same model with the fit in this file, in place of any other, or with none.
    #[wasm_bindgen(js_name = withFit)]
    pub fn with_fit(&self, file: Option<Vec<u8>>) -> Result<Self, Failure> {
        let fit = file.as_deref().map(Fit::parse).transpose().map_err(Error::from)?;
        Ok(Self(self.0.with_fit(fit)?))
    }

    /// The same model with the policy in this file.
    #[wasm_bindgen(js_name = withPolicy)]
    pub fn with_policy(&self, file: &[u8]) -> Result<Self, Failure> {
        Ok(Self(self.0.with_policy(Policy::parse(file).map_err(Error::from)?)))
    }

    /// A warning, if its policy was tuned on another model or fit.
    #[wasm_bindgen(js_name = policyWarning)]
    pub fn policy_warning(&self) -> Option<String> {
        self.0.current_policy()?.warning_for(&self.0.description().id)
    }

    /// The number of forward passes so far.
    pub fn passes(&self) -> f64 {
        self.0.status().passes as f64
    }

    /// The response to `body`, as JSON text. The work ends when `stop` is fulfilled.
    #[wasm_bindgen(js_name = systemOne)]
    pub async fn system_one(
        &self,
        body: String,
        parts: Parts,
        priority: f64,
        stop: Promise,
    ) -> Result<String, Failure> {
        let (prepared, decider) = (self.prepare(&body, &parts)?, self.0.with_priority(priority));
        drop(body);
        Ok(serde_json::to_string(&until(stop, decider.answer(prepared)).await?)?)
    }

    /// The `input_tokens` and `truncated` that the response to `body` would have.
    #[wasm_bindgen(js_name = countTokens)]
    pub fn count_tokens(&self, body: &str, parts: &Parts) -> Result<Ts<TokenCount>, Failure> {
        Ok(Ts::from_rust(&(&self.prepare(body, parts)?).into())?)
    }

    /// The report of `decider-wgpu verify --json`.
    pub async fn verify(&self, stop: Promise) -> Result<Ts<Verification>, Failure> {
        Ok(Ts::from_rust(&until(stop, self.0.verify()).await?.into())?)
    }

    fn prepare(&self, body: &str, parts: &Parts) -> Result<Prepared, Failure> {
        let mut named = HashMap::new();
        parts.for_each(&mut |part, name| {
            let part =
                match part.dyn_into::<Uint8Array>().map_err(JsValue::unchecked_into::<Pixels>) {
                    Ok(file) => Part::File(file.to_vec().into()),
                    Err(own) => Part::Pixels {
                        width: own.width(),
                        height: own.height(),
                        rgba: own.rgba().to_vec().into(),
                    },
                };
            named.insert(name.as_string().unwrap_or_default(), part);
        });
        Ok(self.0.prepare(Request::from_named_parts(body.as_bytes(), &named)?)?)
    }
}

/// Runs `work` until `stop` is fulfilled. Dropping `work` tells the queue to cancel it.
pub(crate) async fn until<T>(
    stop: Promise,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let stopped = async {
        let _ = JsFuture::from(stop).await;
        Err(EngineError::Cancelled.into())
    };
    future::or(work, stopped).await
}

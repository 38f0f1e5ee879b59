//! Tells the worker of a panic. In wasm a panic aborts, so the calls that wait would never settle.

use std::cell::RefCell;
use std::panic::PanicHookInfo;

use decider::{EngineError, RequestError};
use decider_core::guard::{self, REASON, Suspect};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use crate::failure::Failure;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(error: &js_sys::Error);
}

thread_local! {
    static ON_MALFORMED_FILE: RefCell<Option<Function>> = const { RefCell::new(None) };
}

/// Sets the function that hears of a tokenizer or an image that has made its reader panic. The
/// module cannot be used after that call.
#[wasm_bindgen(js_name = onMalformedFile)]
pub fn on_malformed_file(
    #[wasm_bindgen(unchecked_param_type = "(failure: Failure) => void")] listener: Function,
) {
    ON_MALFORMED_FILE.set(Some(listener));
}

/// The panic hook.
pub(crate) fn report(panic: &PanicHookInfo) {
    match guard::suspect().zip(ON_MALFORMED_FILE.take()) {
        Some((suspect, listener)) => drop(listener.call1(&JsValue::NULL, &blame(suspect).into())),
        None => report_error(&js_sys::Error::new(&panic.to_string())),
    }
}

fn blame(suspect: Suspect) -> Failure {
    match suspect {
        Suspect::Image => {
            let reason = format!("a file cannot be decoded: {REASON}");
            RequestError::Invalid { path: vec!["images".to_owned()], reason }.into()
        }
        Suspect::Tokenizer => {
            EngineError::InvalidModel(format!("the tokenizer cannot be used: {REASON}")).into()
        }
    }
}

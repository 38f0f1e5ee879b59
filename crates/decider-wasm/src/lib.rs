//! The `decider` library behind the npm package's worker.
//!
//! [`host`] gives the library a browser's network and storage. Structured values cross by
//! serde-wasm-bindgen, as the types in [`values`], from which the TypeScript declarations are
//! generated. Requests and responses stay JSON text: a request's spelling is part of its prompt, and
//! a JavaScript object would reorder option names that look like numbers.

// On other targets the crate is empty, so that commands on the whole workspace pass.
#![cfg(target_arch = "wasm32")]

mod bench;
mod cpu_module;
mod failure;
mod fitting;
mod host;
mod library;
mod model;
mod panics;
mod values;

use wasm_bindgen::prelude::*;

#[wasm_bindgen(start)]
fn start() {
    unsafe extern "C" {
        fn __wasm_call_ctors();
    }
    // Unless the module calls this itself, the linker runs every static constructor again on each
    // exported call, which costs 11 ms a GPU dispatch.
    // SAFETY: the linker defines the function, and this is the first code to run.
    unsafe { __wasm_call_ctors() };
    std::panic::set_hook(Box::new(panics::report));
}

/// The proxy that the environment `variables` name for `url`, as the binary chooses it.
#[wasm_bindgen(js_name = proxyFor)]
pub fn proxy_for(
    url: &str,
    #[wasm_bindgen(unchecked_param_type = "Partial<Record<string, string>>")] variables: &JsValue,
) -> Option<String> {
    decider::proxy_for(url, |name| host::property(variables, name)?.as_string())
}

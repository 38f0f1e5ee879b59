//! WebAssembly bindings behind the decider-wgpu npm package.

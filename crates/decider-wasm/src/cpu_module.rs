//! The bridge to the CPU module: a second wasm module with threads or relaxed SIMD, which
//! JavaScript owns. See `decider_kernels::host::offload`.

use std::cell::OnceCell;

use decider_kernels::host::offload;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const CPU_MODULE: &str = r#"
export interface CpuModule {
  readonly threads: number;
  readonly isRelaxed: boolean;
  /** The size of its memory. */
  readonly bytes: number;
  allocate(bytes: number): number;
  free(address: number, bytes: number): void;
  write(address: number, bytes: Uint8Array): void;
  read(address: number, bytes: Uint8Array): void;
  run(kernel: number, call: number): void;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// The worker's wrapper around an instance of `decider-wasm-cpu`.
    #[wasm_bindgen(typescript_type = "CpuModule")]
    pub type CpuModule;
    #[wasm_bindgen(method, getter)]
    fn threads(this: &CpuModule) -> usize;
    #[wasm_bindgen(method, getter, js_name = isRelaxed)]
    fn is_relaxed(this: &CpuModule) -> bool;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &CpuModule) -> f64;
    #[wasm_bindgen(method)]
    fn allocate(this: &CpuModule, bytes: usize) -> usize;
    #[wasm_bindgen(method)]
    fn free(this: &CpuModule, address: usize, bytes: usize);
    #[wasm_bindgen(method)]
    fn write(this: &CpuModule, address: usize, bytes: &[u8]);
    #[wasm_bindgen(method)]
    fn read(this: &CpuModule, address: usize, bytes: &mut [u8]);
    #[wasm_bindgen(method)]
    fn run(this: &CpuModule, kernel: u32, call: usize);
}

thread_local! {
    static MODULE: OnceCell<CpuModule> = const { OnceCell::new() };
}

/// Gives the CPU's heavy kernels to `module`. Call it once, before any model is loaded.
#[wasm_bindgen(js_name = useCpuModule)]
pub fn use_cpu_module(module: CpuModule) {
    MODULE.with(|own| own.set(module).ok());
    offload::install(&Installed);
}

/// The size of the CPU module's memory, which never shrinks. Without the module it is 0.
pub(crate) fn memory_bytes() -> u64 {
    MODULE.with(|own| own.get().map_or(0, |module| module.bytes() as u64))
}

/// A handle to [`MODULE`] for the kernels. A JavaScript value cannot be in an ordinary static.
struct Installed;

fn with<T>(work: impl FnOnce(&CpuModule) -> T) -> T {
    MODULE.with(|own| work(own.get().expect("it is set before it is installed")))
}

impl offload::CpuModule for Installed {
    fn threads(&self) -> usize {
        with(CpuModule::threads)
    }

    fn is_relaxed(&self) -> bool {
        with(CpuModule::is_relaxed)
    }

    fn allocate(&self, bytes: usize) -> usize {
        with(|module| module.allocate(bytes))
    }

    fn free(&self, address: usize, bytes: usize) {
        with(|module| module.free(address, bytes));
    }

    fn write(&self, address: usize, bytes: &[u8]) {
        with(|module| module.write(address, bytes));
    }

    fn read(&self, address: usize, bytes: &mut [u8]) {
        with(|module| module.read(address, bytes));
    }

    fn run(&self, kernel: u32, call: usize) {
        with(|module| module.run(kernel, call));
    }
}

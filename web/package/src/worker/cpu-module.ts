/**
 * The CPU module: the heavy CPU kernels in a second wasm module, which has threads, relaxed SIMD or
 * both. Its source is `crates/decider-wasm-cpu`. The main module can have neither, and computes by
 * itself where this platform has neither.
 */

import type * as wasm from "../../wasm/decider_wasm.js";
import type { Help, StartThreads } from "../protocol.js";

/** In pages of 64 KiB, as `scripts/build-web` links the module: 2 MiB, and wasm's 4 GiB. */
const PAGES = { initial: 32, maximum: 65_536 };
const STACK_BYTES = 1 << 20;
/**
 * A task takes well under a second, so a thread that finishes none in 20 seconds has crashed. The
 * wait is split into short naps, so that suspending the machine uses up only one of them.
 */
const [NAPS, NAP_MS] = [40, 500];

/** A module whose one function computes `i16x8.relaxed_dot_i8x16_i7x16_s` of its two arguments. */
// prettier-ignore
const RELAXED_PROBE = Uint8Array.of(
  0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
  1, 7, 1, 0x60, 2, 0x7b, 0x7b, 1, 0x7b,
  3, 2, 1, 0,
  10, 11, 1, 9, 0, 0x20, 0, 0x20, 1, 0xfd, 0x92, 0x02, 0x0b,
);

interface Exports {
  allocate(bytes: number): number;
  release(address: number, bytes: number): void;
  run(kernel: number, call: number): void;
  /** `help`, `dismiss` and `__stack_pointer` exist only in the variants with threads. */
  help(): void;
  dismiss(): void;
  __stack_pointer: WebAssembly.Global;
}

/** Bundlers find the files by these expressions, so each is written out. */
function addressOf(isShared: boolean, isRelaxed: boolean): URL {
  if (!isShared) return new URL("../../wasm/cpu-relaxed.wasm", import.meta.url);
  return isRelaxed
    ? new URL("../../wasm/cpu-threads-relaxed.wasm", import.meta.url)
    : new URL("../../wasm/cpu-threads.wasm", import.meta.url);
}

/** `thread` is 0 for the worker that owns the model, and a helper's own number otherwise. */
async function instantiate(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  thread: number,
): Promise<Exports> {
  // The words that threads wait on are statics, which lie in the memory's first pages.
  const words = new Int32Array(memory.buffer);
  const env = {
    memory,
    thread_number: () => thread,
    sleep_while(address: number, value: number) {
      // A helper may be idle for any length of time.
      const timeout = thread ? Infinity : NAP_MS;
      for (let nap = 0; nap < NAPS; nap++) {
        if (Atomics.wait(words, address / 4, value, timeout) !== "timed-out") return;
      }
      throw new Error("one of its threads no longer answers");
    },
    wake: (address: number) => Atomics.notify(words, address / 4),
    out_of_memory() {
      throw new Error("the CPU kernels are out of memory");
    },
  };
  return (await WebAssembly.instantiate(module, { env })).exports as unknown as Exports;
}

/** The CPU module's instance in the worker that owns the model. */
export class CpuModule implements wasm.CpuModule {
  /** The number of threads: the worker's own, and the helpers that have started. */
  threads = 1;
  readonly isRelaxed: boolean;
  readonly #module: WebAssembly.Module;
  readonly #memory: WebAssembly.Memory;
  readonly #exports: Exports;

  private constructor(
    module: WebAssembly.Module,
    memory: WebAssembly.Memory,
    exports: Exports,
    isRelaxed: boolean,
  ) {
    [this.#module, this.#memory, this.#exports] = [module, memory, exports];
    this.isRelaxed = isRelaxed;
  }

  /** The best variant for this platform, or nothing if the main module is as good. It may throw. */
  static async open(isShared: boolean): Promise<CpuModule | undefined> {
    const isRelaxed = WebAssembly.validate(RELAXED_PROBE);
    if (!isShared && !isRelaxed) return undefined;
    const memory = new WebAssembly.Memory(
      isShared ? { ...PAGES, shared: true } : { initial: PAGES.initial },
    );
    const address = addressOf(isShared, isRelaxed);
    const reply = await fetch(address);
    if (!reply.ok) throw new Error(`${address.href} gave status ${reply.status}`);
    const module = await WebAssembly.compile(await reply.arrayBuffer());
    return new CpuModule(module, memory, await instantiate(module, memory, 0), isRelaxed);
  }

  /** Allocates a stack for each helper, and returns the message that asks the page to start them. */
  callFor(helpers: number): StartThreads {
    // A stack grows downward from its end.
    const stacks = Array.from({ length: helpers }, () => this.allocate(STACK_BYTES) + STACK_BYTES);
    return { type: "startThreads", module: this.#module, memory: this.#memory, stacks };
  }

  /** Ends the helper threads. Later kernels run on this thread alone. */
  dismiss(): void {
    this.#exports.dismiss();
    this.threads = 1;
  }

  get bytes(): number {
    return this.#memory.buffer.byteLength;
  }

  allocate(bytes: number): number {
    // An address past 2 GiB arrives as a negative number.
    return this.#exports.allocate(bytes) >>> 0;
  }

  free(address: number, bytes: number): void {
    this.#exports.release(address, bytes);
  }

  write(address: number, bytes: Uint8Array): void {
    new Uint8Array(this.#memory.buffer, address, bytes.length).set(bytes);
  }

  read(address: number, bytes: Uint8Array): void {
    bytes.set(new Uint8Array(this.#memory.buffer, address, bytes.length));
  }

  run(kernel: number, call: number): void {
    this.#exports.run(kernel, call);
  }
}

/** Makes this thread a helper. It calls `onReady`, and then is blocked until it is dismissed. */
export async function help(
  { module, memory, number, stack }: Help,
  onReady: () => void,
): Promise<void> {
  const exports = await instantiate(module, memory, number);
  exports.__stack_pointer.value = stack;
  onReady();
  exports.help();
}

/** Patches WebGPU, in this worker only, for what wgpu does not expose and for browsers' quirks. */

const TIMESTAMPS = "timestamp-query";
const EMULATORS = /llvmpipe|SwiftShader|Microsoft Basic Render/i;
/** Milliseconds between two empty submissions while Firefox is being waited for. */
const NUDGE_INTERVAL = 2;

let latestAdapter: GPUAdapter | undefined;
/** The model's device is the last one opened. Earlier ones ran kernel trials, and may be lost harmlessly. */
let latestDevice: GPUDevice | undefined;

/** The user agent and the adapter's vendor and model. wgpu exposes only the adapter's description. */
export function describeBrowser(): string {
  const info = (latestAdapter as Partial<GPUAdapter> | undefined)?.info;
  const agent = (globalThis.navigator as Partial<Navigator> | undefined)?.userAgent ?? "JavaScript";
  const adapter = [info?.vendor, info?.architecture, info?.device].filter(Boolean).join(" ");
  return adapter ? `${agent}; ${adapter}` : agent;
}

/**
 * Calls `onLost` when the latest device is lost, even if it is idle. It also makes every adapter
 * claim timestamp queries, because burn's runtime panics without that feature but never uses it.
 */
export function watchAdapters(onLost: (reason: string) => void): void {
  const gpu = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
  if (!gpu) return;
  // wgpu panics unless a class in the global scope shows it to be a window's or a web worker's.
  // Deno's `worker_threads` have WebGPU and neither class. wgpu only asks whether the name exists.
  if (!("WorkerGlobalScope" in globalThis)) Object.assign(globalThis, { WorkerGlobalScope: {} });
  const requestAdapter = gpu.requestAdapter.bind(gpu);
  gpu.requestAdapter = async (options) => {
    const adapter = await requestAdapter(options);
    if (!adapter) return null;
    latestAdapter = adapter;
    const { features, info } = adapter;
    // Deno reports an emulated GPU as hardware, which `auto` would take for faster than the CPU.
    if ("Deno" in globalThis && EMULATORS.test(info.description)) {
      Object.defineProperty(info, "isFallbackAdapter", { value: true });
      Object.defineProperty(adapter, "info", { value: info });
    }
    const requestDevice = adapter.requestDevice.bind(adapter);
    Object.defineProperty(adapter, "features", { value: new Set([...features, TIMESTAMPS]) });
    adapter.requestDevice = async (descriptor) => {
      const requiredFeatures = [...(descriptor?.requiredFeatures ?? [])].filter((name) =>
        features.has(name),
      );
      const device = await requestDevice({ ...descriptor, requiredFeatures });
      latestDevice = device;
      void device.lost.then(({ message, reason }) => {
        if (device === latestDevice) onLost(message || reason);
      });
      if (/\bFirefox\//.test(navigator.userAgent)) nudgeWhileWaiting(device);
      return device;
    };
    return adapter;
  };
}

/**
 * Firefox looks for finished work only every 100 ms, and whenever something is submitted. So while
 * a read or the end of the queue is awaited, this keeps submitting empty command lists.
 */
function nudgeWhileWaiting(device: GPUDevice): void {
  const { queue } = device;
  let waiting = 0;
  let timer: ReturnType<typeof setInterval> | undefined;
  async function nudged<T>(awaited: Promise<T>): Promise<T> {
    if (waiting++ === 0) {
      timer = setInterval(() => {
        queue.submit([]);
      }, NUDGE_INTERVAL);
    }
    try {
      return await awaited;
    } finally {
      if (--waiting === 0) clearInterval(timer);
    }
  }

  const workDone = queue.onSubmittedWorkDone.bind(queue);
  queue.onSubmittedWorkDone = () => nudged(workDone());
  const createBuffer = device.createBuffer.bind(device);
  device.createBuffer = (descriptor) => {
    const buffer = createBuffer(descriptor);
    const mapAsync = buffer.mapAsync.bind(buffer);
    buffer.mapAsync = (...range) => nudged(mapAsync(...range));
    return buffer;
  };
}

/** Starts a worker from any URL. The extension's build replaces this module, as stores ban remote code. */

/** A worker's script must be same-origin, so a foreign script is imported by a same-origin blob. */
export function workerFrom(script: URL, isForeign: boolean): Worker {
  if (!isForeign) return new Worker(script, { type: "module" });
  const source = `import ${JSON.stringify(script.href)};`;
  const blob = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(blob, { type: "module" });
  const release = () => {
    URL.revokeObjectURL(blob);
  };
  for (const event of ["message", "error"]) worker.addEventListener(event, release, { once: true });
  return worker;
}

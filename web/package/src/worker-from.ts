/** A worker from any address. It is a module of its own so that the extension can leave it out. */

/** A worker's script must be of the page's origin. A blob is, and it may import from any other. */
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

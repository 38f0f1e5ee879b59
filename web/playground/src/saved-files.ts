/** The pictures, rows and fit of the saved work. They are too large for `localStorage`, so they go in a `Cache`. */

const CACHE = "decider-playground-files";
/** A file that no saved work names may still belong to another open tab, so it is kept for a week. */
const ORPHAN_MS = 7 * 24 * 60 * 60 * 1000;

const keys = new WeakMap<File, string>();
/** The files that this tab has stored or restored, and has not deleted. */
const stored = new Set<File>();
let writing = Promise.resolve();

/** A `Cache` is indexed by URL. Nothing is ever fetched from these. */
const urlOf = (key: string) => `/${CACHE}/${encodeURIComponent(key)}`;

/** A name that is unique to the file. It begins with the time, by which orphans are found. */
export function keyOf(file: File): string {
  const key = keys.get(file) ?? `${Date.now()}-${Math.random().toString(36).slice(2)}`;
  keys.set(file, key);
  return key;
}

/** Stores those of `files` that are new, and deletes this tab's other files. */
export function keepOnly(files: File[]): Promise<void> {
  const write = async () => {
    for (const file of [...stored].filter((file) => !files.includes(file))) {
      stored.delete(file);
      await (await caches.open(CACHE)).delete(urlOf(keyOf(file)));
    }
    for (const file of files.filter((file) => !stored.has(file))) {
      await (await caches.open(CACHE)).put(urlOf(keyOf(file)), new Response(file));
      stored.add(file);
    }
  };
  // Writes are queued, so that a deletion cannot overtake the write of the same file.
  return (writing = writing.then(write, write));
}

export async function restoreFile(key: string, name: string): Promise<File | undefined> {
  try {
    const blob = await (await caches.match(urlOf(key), { cacheName: CACHE }))?.blob();
    if (!blob) return undefined;
    const file = new File([blob], name, { type: blob.type });
    keys.set(file, key);
    stored.add(file);
    return file;
  } catch {
    // The caller reports the file as missing.
    return undefined;
  }
}

/** Deletes old files that closed tabs have left behind. */
export async function pruneFiles(isNamed: (key: string) => boolean): Promise<void> {
  try {
    const cache = await caches.open(CACHE);
    for (const { url } of await cache.keys()) {
      const key = url.slice(url.lastIndexOf("/") + 1);
      if (!isNamed(key) && Date.now() - parseInt(key) > ORPHAN_MS) await cache.delete(url);
    }
  } catch {
    // Where there is no storage, there is nothing to delete.
  }
}

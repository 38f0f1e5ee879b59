/** All the models in storage. */

import { errorOf, messageOf } from "../errors.js";
import type { CachedModel } from "../types.js";
import { readManifest } from "./folder.js";
import type { Platform, Storage } from "./platform.js";
import { cachedBytes, readEntry, totalBytes } from "./shelf.js";

export function listCached(platform: Platform): Promise<CachedModel[]> {
  return inStorage(platform, [], async (storage) => {
    const models = await Promise.all(
      (await storage.folders()).map((key) => describe(storage, key)),
    );
    return models.sort((first, second) => first.source.localeCompare(second.source));
  });
}

/** Deletes the model with this key, or all. Returns how many there were. */
export function deleteCached(platform: Platform, wanted?: string): Promise<number> {
  return inStorage(platform, 0, async (storage) => {
    const keys = (await storage.folders()).filter((key) => key === (wanted ?? key));
    for (const key of keys) await storage.lock(key, () => storage.remove(key));
    return keys.length;
  });
}

async function describe(storage: Storage, key: string): Promise<CachedModel> {
  const [entry, sizes] = [await readEntry(storage, key), await storage.files(key)];
  const bytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
  let complete = false;
  try {
    const { files } = readManifest(entry?.manifest ?? "");
    complete = cachedBytes(files, sizes) === totalBytes(files);
  } catch {
    // It has no manifest yet, or a damaged one.
  }
  return { key, source: entry?.source ?? "unknown", quant: entry?.quant, bytes, complete };
}

/** Where there is no storage, nothing is in it. */
async function inStorage<T>(
  platform: Platform,
  empty: T,
  work: (storage: Storage) => Promise<T>,
): Promise<T> {
  const storage = await platform.openStorage().catch(() => undefined);
  try {
    return storage ? await work(storage) : empty;
  } catch (error) {
    throw errorOf({ code: "storage_failed", message: messageOf(error) });
  }
}

/**
 * One model's folder in storage: `entry.json`, and each file under its SHA-256.
 *
 * A file that is shorter than it should be is a download to resume; any other mismatch is damage.
 * So no write has to be atomic. Where storage fails, the shelf says so once and uses memory.
 */

import { messageOf } from "../errors.js";
import type { CachedModel, Notice, Quant } from "../types.js";
import { sha256 } from "./hash.js";
import type { Bytes, Storage } from "./platform.js";

const ENTRY = "entry.json";
const FORMAT_VERSION = 1;

export interface StoredFile {
  size: number;
  sha256: string;
}

export interface Entry {
  format_version: number;
  /** As `listCached` shows it. */
  source: string;
  quant?: Quant;
  /** The manifest's text, from when the model has loaded. */
  manifest?: string;
  manifest_sha256?: string;
  /** What the files were or are being converted from, and those that are finished, by name. */
  conversion?: { inputs: string; files: Record<string, StoredFile> };
}

export class Shelf {
  entry: Entry;
  readonly folder: string;
  readonly #storage: Storage | undefined;
  readonly #notify: (notice: Notice) => void;
  #writable: boolean;
  readonly #memory = new Map<string, Bytes>();

  constructor(
    storage: Storage | undefined,
    folder: string,
    source: string,
    notify: (notice: Notice) => void,
  ) {
    this.entry = { format_version: FORMAT_VERSION, source };
    this.folder = folder;
    this.#storage = storage;
    this.#notify = notify;
    this.#writable = storage !== undefined;
  }

  /** Reads the entry. Call it again once the folder is locked. */
  async open(): Promise<void> {
    const stored = this.#storage && (await readEntry(this.#storage, this.folder));
    if (stored?.format_version === FORMAT_VERSION) this.entry = stored;
  }

  async update(changes: Partial<Entry>): Promise<void> {
    this.entry = { ...this.entry, ...changes };
    await this.append(ENTRY, new TextEncoder().encode(JSON.stringify(this.entry)), 0);
  }

  async sizes(): Promise<Map<string, number>> {
    return (
      (await this.#storage?.files(this.folder).catch(() => undefined)) ?? new Map<string, number>()
    );
  }

  /** What there is of the file, unchecked. */
  async read(hash: string): Promise<Bytes> {
    return (
      this.#memory.get(hash) ??
      (await this.#storage?.read(this.folder, hash).catch(() => undefined)) ??
      new Uint8Array()
    );
  }

  /** The file, if it is whole and undamaged. */
  async readIntact({ size, sha256: hash }: StoredFile): Promise<Bytes | undefined> {
    const bytes = await this.read(hash);
    return bytes.length === size && (await sha256(bytes)) === hash ? bytes : undefined;
  }

  /** Stores part of a file, if storage allows. Returns whether it did. */
  async append(name: string, bytes: Bytes, offset: number): Promise<boolean> {
    try {
      if (this.#writable) await this.#storage?.write(this.folder, name, bytes, offset);
    } catch (error) {
      this.#writable = false;
      this.#notify(uncached(error));
    }
    return this.#writable;
  }

  /** Keeps a file that cannot be fetched again: in storage, or else until the load ends. */
  async keep(bytes: Bytes): Promise<StoredFile> {
    const hash = await sha256(bytes);
    if (!(await this.append(hash, bytes, 0))) this.#memory.set(hash, bytes);
    return { size: bytes.length, sha256: hash };
  }

  /** Ends a load. Removes all but `files`; or everything, if not all of them could be stored. */
  async settle(files: readonly StoredFile[]): Promise<void> {
    this.#memory.clear();
    const wanted = new Set([ENTRY, ...files.map((file) => file.sha256)]);
    const sizes = await this.sizes();
    const whole = this.#writable || cachedBytes(files, sizes) === totalBytes(files);
    const removals = whole ? [...sizes.keys()].filter((name) => !wanted.has(name)) : [undefined];
    for (const name of removals)
      await this.#storage?.remove(this.folder, name).catch(() => undefined);
  }
}

export function uncached(cause: unknown): Notice {
  const message = `the model cannot be stored, and will be fetched again next time: ${messageOf(cause)}`;
  return { code: "uncached", message };
}

export function totalBytes(files: readonly { size: number }[]): number {
  return files.reduce((sum, file) => sum + file.size, 0);
}

export function cachedBytes(files: readonly StoredFile[], sizes: Map<string, number>): number {
  return files.reduce((sum, file) => sum + Math.min(file.size, sizes.get(file.sha256) ?? 0), 0);
}

export async function listCached(
  storage: Storage,
  filesOf: (manifest: string) => StoredFile[],
): Promise<CachedModel[]> {
  const describe = async (key: string): Promise<CachedModel> => {
    const [entry, sizes] = [await readEntry(storage, key), await storage.files(key)];
    const bytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
    let complete = false;
    try {
      const files = filesOf(entry?.manifest ?? "");
      complete = cachedBytes(files, sizes) === totalBytes(files);
    } catch {
      // It has no manifest yet, or a damaged one.
    }
    return { key, source: entry?.source ?? "unknown", quant: entry?.quant, bytes, complete };
  };
  const models = await Promise.all((await storage.folders()).map(describe));
  return models.sort((first, second) => first.source.localeCompare(second.source));
}

async function readEntry(storage: Storage, folder: string): Promise<Entry | undefined> {
  try {
    const entry = JSON.parse(new TextDecoder().decode(await storage.read(folder, ENTRY))) as Entry;
    return typeof entry.source === "string" ? entry : undefined;
  } catch {
    return undefined;
  }
}

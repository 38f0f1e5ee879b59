/**
 * One model's folder in storage: `entry.json`, and each file under its SHA-256.
 *
 * A file that is shorter than it should be is a download to resume; any other mismatch is damage.
 * So no write has to be atomic. Where storage fails, the shelf says so once and uses memory.
 */

import { messageOf } from "../errors.js";
import type { Report } from "../protocol.js";
import type { Notice, Quant } from "../types.js";
import { sha256 } from "./hash.js";
import type { Bytes, OpenFile, Storage } from "./platform.js";

const ENTRY = "entry.json";
const FORMAT_VERSION = 1;

export interface StoredFile {
  size: number;
  sha256: string;
}

interface Entry {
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
  readonly #folder: string;
  readonly #storage: Storage | undefined;
  readonly #post: (report: Report) => void;
  #writable: boolean;
  readonly #memory = new Map<string, Bytes>();
  /** The files that the engine goes on reading. */
  readonly #held = new Set<string>();

  constructor(
    storage: Storage | undefined,
    folder: string,
    source: string,
    post: (report: Report) => void,
  ) {
    this.entry = { format_version: FORMAT_VERSION, source };
    this.#folder = folder;
    this.#storage = storage;
    this.#post = post;
    this.#writable = storage !== undefined;
  }

  get isWritable(): boolean {
    return this.#writable;
  }

  /** -1 if there is no storage. */
  async freeBytes(): Promise<number> {
    return (await this.#storage?.freeBytes().catch(() => 0)) ?? -1;
  }

  /** Runs `work` as the folder's only user. */
  locked<T>(work: () => Promise<T>): Promise<T> {
    const onWait = () => {
      this.#post({ type: "progress", progress: { phase: "wait", loaded: 0, total: 0 } });
    };
    return this.#storage?.lock(this.#folder, work, onWait) ?? work();
  }

  /** Like `locked`, after a load. A model that was deleted or replaced since is not added to. */
  revisit<T>(manifest: string, work: () => Promise<T>): Promise<T> {
    return this.locked(async () => {
      const stored = this.#storage && (await readEntry(this.#storage, this.#folder));
      this.#writable &&= stored?.manifest === manifest;
      return work();
    });
  }

  /** Reads the entry. Call it again once the folder is locked. */
  async open(): Promise<void> {
    const stored = this.#storage && (await readEntry(this.#storage, this.#folder));
    if (stored?.format_version === FORMAT_VERSION) this.entry = stored;
  }

  async update(changes: Partial<Entry>): Promise<void> {
    this.entry = { ...this.entry, ...changes };
    await this.append(ENTRY, new TextEncoder().encode(JSON.stringify(this.entry)), 0);
  }

  async sizes(): Promise<Map<string, number>> {
    return (
      (await this.#storage?.files(this.#folder).catch(() => undefined)) ?? new Map<string, number>()
    );
  }

  /** What there is of the file, unchecked. */
  async read(hash: string): Promise<Bytes> {
    return (
      this.#memory.get(hash) ??
      (await this.#storage?.read(this.#folder, hash).catch(() => undefined)) ??
      new Uint8Array()
    );
  }

  /** Whether the file is whole and undamaged. */
  async has(file: StoredFile): Promise<boolean> {
    return isIntact(await this.read(file.sha256), file);
  }

  /** Opens the file in storage, unchecked, and keeps `settle` from removing it. */
  async hold(hash: string): Promise<OpenFile | undefined> {
    const file = await this.#storage?.open(this.#folder, hash);
    this.#held.add(hash);
    return (
      file && {
        ...file,
        close: () => {
          this.#held.delete(hash);
          file.close();
        },
      }
    );
  }

  /** Stores part of a file, if storage allows. Returns whether it did. */
  async append(name: string, bytes: Bytes, offset: number): Promise<boolean> {
    try {
      if (this.#writable) await this.#storage?.write(this.#folder, name, bytes, offset);
    } catch (error) {
      this.#writable = false;
      this.#post({ type: "notice", notice: uncached(error) });
    }
    return this.#writable;
  }

  /** Keeps a file that cannot be fetched again: in storage, or else until the load ends. */
  async keep(bytes: Bytes): Promise<StoredFile> {
    const hash = await sha256(bytes);
    if (!(await this.append(hash, bytes, 0))) this.#memory.set(hash, bytes);
    return { size: bytes.length, sha256: hash };
  }

  /**
   * Ends a load. Removes all but `files` and `extras`; or, if not all of `files` could be stored,
   * all that is not held. Of what is in memory, only `kept` stays.
   */
  async settle(
    files: readonly StoredFile[],
    extras: readonly StoredFile[],
    kept: StoredFile | null,
  ): Promise<void> {
    for (const hash of this.#memory.keys()) if (hash !== kept?.sha256) this.#memory.delete(hash);
    const sizes = await this.sizes();
    const whole = this.#writable || cachedBytes(files, sizes) === totalBytes(files);
    const wanted = whole ? [...files, ...extras].map(({ sha256 }) => sha256) : [...this.#held];
    const unwanted = [...sizes.keys()].filter((name) => name !== ENTRY && !wanted.includes(name));
    for (const name of wanted.length ? unwanted : [undefined])
      await this.#storage?.remove(this.#folder, name).catch(() => undefined);
  }
}

export async function isIntact(bytes: Bytes | undefined, file: StoredFile): Promise<boolean> {
  return bytes?.length === file.size && (await sha256(bytes)) === file.sha256;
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

/** Undefined if it is missing or damaged. */
export async function readEntry(storage: Storage, folder: string): Promise<Entry | undefined> {
  try {
    const entry = JSON.parse(new TextDecoder().decode(await storage.read(folder, ENTRY))) as Entry;
    return typeof entry.source === "string" ? entry : undefined;
  } catch {
    return undefined;
  }
}

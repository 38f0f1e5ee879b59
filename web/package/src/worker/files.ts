/** A model's files for the engine, each checked against its hash: from the shelf, else fetched. */

import type { LoadHost } from "../../wasm/decider_wasm.js";
import { messageOf } from "../errors.js";
import type { Source } from "../protocol.js";
import type { Progress } from "../types.js";
import { download } from "./download.js";
import type { Bytes, OpenFile, Platform } from "./platform.js";
import { isIntact, type Shelf, type StoredFile } from "./shelf.js";

/** Files are at most 32 MiB, but for a tokenizer. A manifest that claims more is not believed. */
const MAX_FILE_BYTES = 256 << 20;

/** One stretch of loading. */
export interface Reading {
  /** The bytes that it reads. Without them it reports no progress. */
  total?: number;
  /** Stops a download. What has arrived is kept. */
  signal?: AbortSignal;
  /** Wraps the reading of each file. */
  inTurn?: <T>(read: () => Promise<T>) => Promise<T>;
}

type Report = (phase: Progress["phase"], loaded: number) => void;

export class Files {
  /** Why a GPU that was present is not used. */
  gpuRejected: string | undefined;
  readonly #platform: Platform;
  readonly #source: Source;
  readonly #shelf: Shelf;
  /** The files that the engine reads by row for as long as it lives, by name. */
  readonly #rows = new Map<string, OpenFile>();

  constructor(platform: Platform, source: Source, shelf: Shelf) {
    this.#platform = platform;
    this.#source = source;
    this.#shelf = shelf;
  }

  host({ total, signal, inTurn = (read) => read() }: Reading): LoadHost {
    let done = 0;
    const report: Report = (phase, loaded) => {
      if (!total) return;
      this.#platform.post({ type: "progress", progress: { phase, loaded: done + loaded, total } });
    };
    const counted = <T>(size: number, read: () => Promise<T>) =>
      inTurn(read).finally(() => (done += size));
    return {
      read: (name, size, sha256) =>
        counted(size, () => this.#read(name, { size, sha256 }, report, signal)),
      openRows: (name, size, sha256) =>
        counted(size, () => this.#openRows(name, { size, sha256 }, report)),
      readRows: this.#readRows.bind(this),
      locate: this.locate.bind(this),
      gpuRejected: (reason) => {
        [this.gpuRejected, done] = [reason, 0];
      },
    };
  }

  locate(file: string): string {
    const source = this.#source;
    return source.kind === "folder"
      ? new URL(file + new URL(source.url).search, source.url).href
      : file;
  }

  async #read(
    name: string,
    file: StoredFile,
    report: Report,
    signal?: AbortSignal,
  ): Promise<Bytes | undefined> {
    const stored = await this.#shelf.read(file.sha256);
    if (await isIntact(stored, file)) {
      report("load", file.size);
      return stored;
    }
    if (this.#source.kind !== "folder" || file.size > MAX_FILE_BYTES) return undefined;
    if (stored.length >= file.size) {
      const message = `the stored ${name} is damaged, and is being fetched again`;
      this.#platform.post({ type: "notice", notice: { code: "repaired", message } });
    }
    const onBytes = async (bytes: Bytes, offset: number) => {
      await this.#shelf.append(file.sha256, bytes, offset);
      report("download", offset + bytes.length);
    };
    // What was stored may be the damaged part, so the second try starts from nothing.
    for (const head of [stored.length < file.size ? stored : undefined, undefined]) {
      const wanted = { url: this.locate(name), size: file.size, head, onBytes, signal };
      const bytes = await download(this.#platform, wanted);
      if (await isIntact(bytes, file)) return bytes;
    }
    await this.#shelf.append(file.sha256, new Uint8Array(), 0);
    return undefined;
  }

  async #openRows(name: string, file: StoredFile, report: Report): Promise<boolean> {
    this.#rows.get(name)?.close();
    this.#rows.delete(name);
    let rows = await this.#openIntact(name, file);
    if (rows) report("load", file.size);
    else {
      const bytes = await this.#read(name, file, report);
      if (!bytes) return false;
      rows = (await this.#openIntact(name, file)) ?? inMemory(bytes);
    }
    this.#rows.set(name, rows);
    return true;
  }

  /** The file where it lies. It is hashed through the handle that will read its rows. */
  async #openIntact(name: string, file: StoredFile): Promise<OpenFile | undefined> {
    let opened: OpenFile | undefined;
    try {
      opened =
        this.#platform.openLocal?.(this.locate(name)) ?? (await this.#shelf.hold(file.sha256));
      if (opened?.size === file.size && (await isIntact(opened.read(0, file.size), file))) {
        return opened;
      }
    } catch {
      // It is missing, or cannot be read in this way.
    }
    opened?.close();
    return undefined;
  }

  #readRows(name: string, offset: number, length: number): Bytes {
    try {
      const bytes = this.#rows.get(name)?.read(offset, length);
      if (bytes?.length !== length) throw new Error("it is too short");
      return bytes;
    } catch (error) {
      const message = `${name} was deleted or changed while the model was in use, and the next call loads the model again (${messageOf(error)})`;
      this.#platform.post({ type: "ended", failure: { code: "model_unreadable", message } });
      throw error;
    }
  }
}

function inMemory(bytes: Bytes): OpenFile {
  return {
    size: bytes.length,
    read: (offset, length) => bytes.subarray(offset, offset + length),
    close: () => undefined,
  };
}

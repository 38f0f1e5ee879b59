/** From a model's address to an engine, by way of storage. */

import * as starter from "../../starter/index.js";
import * as wasm from "../../wasm/decider_wasm.js";
import { errorOf, invalidOption, messageOf, type Failure } from "../errors.js";
import type { Settings } from "../protocol.js";
import type { Check, Inspection, ModelInfo, Notice, Progress, Quant } from "../types.js";
import { convert, estimate } from "./conversion.js";
import { download, downloadUnsized } from "./download.js";
import { fit, offered } from "./fit.js";
import { sha256 } from "./hash.js";
import type { Bytes, Platform, Storage } from "./platform.js";
import { openRepositories } from "./repositories.js";
import { cachedBytes, Shelf, totalBytes, uncached, type StoredFile } from "./shelf.js";
import { publishedMismatch } from "./verify.js";

/** Files are at most 32 MiB, but for a tokenizer. A manifest that claims more is not believed. */
const MAX_FILE_BYTES = 256 << 20;

export interface Folder {
  manifest: string;
  model: ModelInfo;
  files: StoredFile[];
  bytes: number;
  embeddingBytes: number;
}

export function readManifest(manifest: string): Folder {
  const read = JSON.parse(wasm.readManifest(manifest)) as Omit<Folder, "manifest" | "bytes">;
  return { ...read, manifest, bytes: totalBytes(read.files) };
}

function hashOfText(text: string): Promise<string> {
  return sha256(new TextEncoder().encode(text));
}

export class Loader {
  /** Why a GPU that was present is not used. */
  gpuRejected: string | undefined;
  readonly #platform: Platform;
  readonly #settings: Settings;
  readonly #storage: Storage | undefined;
  readonly #shelf: Shelf;
  readonly #quant: Quant;
  #loaded: Folder | undefined;

  private constructor(
    platform: Platform,
    settings: Settings,
    storage: Storage | undefined,
    folder: string,
    name: string,
  ) {
    this.#platform = platform;
    this.#settings = settings;
    this.#storage = storage;
    this.#quant = settings.quant ?? "q8";
    this.#shelf = new Shelf(storage, folder, name, (notice) => {
      this.#notify(notice);
    });
  }

  static async open(platform: Platform, settings: Settings): Promise<Loader> {
    const { source, cache, quant = "q8" } = settings;
    let [name, identity] = ["starter", ""];
    if (source.kind === "folder") {
      name = source.url.replace("/manifest.json", "/");
    } else if (source.kind === "starter") {
      identity = `${source.hub} ${starter.id} ${quant}`;
    } else {
      name = source.revision ? `${source.id}@${source.revision}` : source.id;
      identity = `${source.hub} ${wasm.hubRevision(source.id, source.revision)} ${quant}`;
    }
    const folder = (await hashOfText(`${name} ${identity}`)).slice(0, 24);
    const unavailable = (error: unknown) => {
      platform.post({ type: "notice", notice: uncached(error) });
      return undefined;
    };
    const wanted = cache !== "off" && !name.startsWith("file:");
    const storage = wanted ? await platform.openStorage().catch(unavailable) : undefined;
    return new Loader(platform, settings, storage, folder, name);
  }

  async inspect(): Promise<Inspection> {
    const { source, device } = this.#settings;
    const [stored, sizes] = [await this.#stored(), await this.#shelf.sizes()];
    const finish = async (
      model: { name: string; quant: Quant },
      size: { bytes: number; embeddingBytes: number },
      cachedBytes: number,
      downloadBytes: number,
    ): Promise<Inspection> => {
      const { device: found, obstacle } = await fit(device, size);
      const free = (await this.#storage?.freeBytes().catch(() => 0)) ?? -1;
      return {
        name: model.name,
        quant: model.quant,
        bytes: size.bytes,
        cachedBytes,
        downloadBytes,
        cached: stored !== undefined && downloadBytes === 0,
        fitsStorage: size.bytes - cachedBytes <= free,
        device: found,
        canRun: !obstacle,
        reason: obstacle?.message,
      };
    };
    if (source.kind === "folder" || (stored && cachedBytes(stored.files, sizes) === stored.bytes)) {
      const folder = stored ?? (await this.#fetchManifest());
      const cached = cachedBytes(folder.files, sizes);
      return finish(folder.model, folder, cached, folder.bytes - cached);
    }
    const repositories = await openRepositories(this.#platform, source);
    const size = await estimate(repositories, this.#quant);
    const converted = Object.values(this.#shelf.entry.conversion?.files ?? {});
    const cached = Math.min(cachedBytes(converted, sizes), size.bytes);
    const model = { name: repositories.checkpoint.id.replace(/.*\//, ""), quant: this.#quant };
    return finish(
      model,
      size,
      cached,
      size.checkpointBytes + Math.round(size.baseBytes * (1 - cached / size.bytes)),
    );
  }

  load(): Promise<wasm.Engine> {
    const work = async () => {
      const stored = await this.#stored();
      try {
        if (stored) return await this.#loadFolder(stored);
      } catch (error) {
        // A converted record is damaged, or the server has another model by now.
        const { code, message } = error as Failure;
        if (code !== "model_damaged" && code !== "model_unreadable") throw error;
        if (this.#settings.source.kind !== "folder") {
          this.#notify({ code: "repaired", message: `${message} (it is being converted again)` });
        }
      }
      const engine = await this.#loadFolder(await this.#obtain());
      const mismatch = this.#settings.source.kind !== "folder" && (await publishedMismatch(engine));
      if (mismatch) this.#notify({ code: "unverified", message: mismatch });
      return engine;
    };
    const onWait = () => {
      this.#report({ phase: "wait", loaded: 0, total: 0 });
    };
    return this.#storage?.lock(this.#shelf.folder, work, onWait) ?? work();
  }

  /** Hashes the loaded model's stored files again. Undefined if it is not stored. */
  async checkFiles(): Promise<Check | undefined> {
    const { files = [] } = this.#loaded ?? {};
    const sizes = await this.#shelf.sizes();
    if (!this.#storage || !cachedBytes(files, sizes)) return undefined;
    let bad = 0;
    for (const file of files) if (!(await this.#shelf.readIntact(file))) bad++;
    const detail = bad
      ? `${bad} of ${files.length} are missing or damaged in storage; the next load replaces them`
      : `all ${files.length} in storage match their SHA-256`;
    return { name: "files", passed: !bad, detail };
  }

  /** The model as it last loaded, unless the caller wants it afresh. */
  async #stored(): Promise<Folder | undefined> {
    await this.#shelf.open();
    try {
      const { manifest, manifest_sha256 } = this.#shelf.entry;
      if (!manifest || this.#settings.cache !== "use") return undefined;
      // It holds the calibration, which no file's hash covers.
      return (await hashOfText(manifest)) === manifest_sha256 ? readManifest(manifest) : undefined;
    } catch {
      return undefined;
    }
  }

  async #obtain(): Promise<Folder> {
    const { source } = this.#settings;
    if (source.kind === "folder") return this.#fetchManifest();
    const repositories = await openRepositories(this.#platform, source);
    const sizes = await estimate(repositories, this.#quant);
    await this.#checkFit(sizes);
    const report = this.#report.bind(this);
    return readManifest(await convert(repositories, this.#quant, sizes, this.#shelf, report));
  }

  async #fetchManifest(): Promise<Folder> {
    const url = this.#locate("manifest.json");
    const text = await downloadUnsized(this.#platform, url)
      .then((bytes) => new TextDecoder().decode(bytes))
      .catch((cause: unknown) => {
        throw errorOf({
          code: "model_unreadable",
          message: `cannot read ${url}: ${messageOf(cause)}`,
        });
      });
    return readManifest(text);
  }

  async #loadFolder(folder: Folder): Promise<wasm.Engine> {
    const { device, strictWindow, quant = folder.model.quant } = this.#settings;
    if (quant !== folder.model.quant) {
      throw invalidOption(
        `quant is ${quant}, but the folder was converted to ${folder.model.quant}`,
      );
    }
    await this.#checkFit(folder);
    let done = 0;
    const host: wasm.LoadHost = {
      read: async (file, size, sha256) => {
        const bytes = await this.#read(file, { size, sha256 }, (phase, loaded) => {
          this.#report({ phase, loaded: done + loaded, total: folder.bytes });
        });
        done += size;
        return bytes;
      },
      locate: (file) => this.#locate(file),
      gpuRejected: (reason) => {
        [this.gpuRejected, done] = [reason, 0];
      },
    };
    const { manifest } = folder;
    // So that `listCached` can name a download that is cut short.
    if (!this.#shelf.entry.quant) await this.#shelf.update({ quant });
    const engine = await wasm.Engine.load(manifest, host, offered(device), strictWindow);
    const [{ entry }, manifest_sha256] = [this.#shelf, await hashOfText(manifest)];
    if (entry.manifest !== manifest || entry.manifest_sha256 !== manifest_sha256) {
      await this.#shelf.update({ manifest, manifest_sha256, quant });
    }
    await this.#shelf.settle(folder.files);
    this.#loaded = folder;
    return engine;
  }

  async #read(
    name: string,
    file: StoredFile,
    report: (phase: Progress["phase"], loaded: number) => void,
  ): Promise<Bytes | undefined> {
    const intact = async (bytes?: Bytes) =>
      bytes?.length === file.size && (await sha256(bytes)) === file.sha256;
    const stored = await this.#shelf.read(file.sha256);
    if (await intact(stored)) {
      report("load", file.size);
      return stored;
    }
    if (this.#settings.source.kind !== "folder" || file.size > MAX_FILE_BYTES) return undefined;
    if (stored.length >= file.size) {
      this.#notify({
        code: "repaired",
        message: `the stored ${name} is damaged, and is being fetched again`,
      });
    }
    const onBytes = async (bytes: Bytes, offset: number) => {
      await this.#shelf.append(file.sha256, bytes, offset);
      report("download", offset + bytes.length);
    };
    // What was stored may be the damaged part, so the second try starts from nothing.
    for (const head of [stored.length < file.size ? stored : undefined, undefined]) {
      const bytes = await download(this.#platform, {
        url: this.#locate(name),
        size: file.size,
        head,
        onBytes,
      });
      if (await intact(bytes)) return bytes;
    }
    await this.#shelf.append(file.sha256, new Uint8Array(), 0);
    return undefined;
  }

  async #checkFit(sizes: { bytes: number; embeddingBytes: number }): Promise<void> {
    const { obstacle } = await fit(this.#settings.device, sizes);
    if (obstacle) throw errorOf(obstacle);
  }

  #locate(file: string): string {
    const { source } = this.#settings;
    return source.kind === "folder"
      ? new URL(file + new URL(source.url).search, source.url).href
      : file;
  }

  #report(progress: Progress): void {
    this.#platform.post({ type: "progress", progress });
  }

  #notify(notice: Notice): void {
    this.#platform.post({ type: "notice", notice });
  }
}

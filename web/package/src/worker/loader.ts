/** From a model's address to an engine, by way of storage. */

import * as starter from "../../starter/index.js";
import * as wasm from "../../wasm/decider_wasm.js";
import { errorOf, invalidOption, messageOf, type Failure } from "../errors.js";
import { DEFAULT_QUANT, type Settings } from "../protocol.js";
import type { Inspection, Notice, Progress, Quant } from "../types.js";
import { convert, estimate } from "./conversion.js";
import { downloadUnsized } from "./download.js";
import { Files } from "./files.js";
import { fit, offered, type Fit, type Outline } from "./fit.js";
import { extrasOf, filesOf, footprintOf, readManifest, type Folder } from "./folder.js";
import { hashOfText } from "./hash.js";
import { Model } from "./model.js";
import type { Platform } from "./platform.js";
import { openRepositories } from "./repositories.js";
import { cachedBytes, Shelf, uncached } from "./shelf.js";

export class Loader {
  readonly #platform: Platform;
  readonly #settings: Settings;
  readonly #shelf: Shelf;
  readonly #files: Files;
  readonly #quant: Quant;

  private constructor(platform: Platform, settings: Settings, shelf: Shelf) {
    this.#platform = platform;
    this.#settings = settings;
    this.#shelf = shelf;
    this.#files = new Files(platform, settings.source, shelf);
    this.#quant = settings.quant ?? DEFAULT_QUANT;
  }

  static async open(platform: Platform, settings: Settings): Promise<Loader> {
    const { source, cache, quant = DEFAULT_QUANT } = settings;
    let [name, identity] = ["starter", ""];
    if (source.kind === "folder") {
      name = source.url.replace("/manifest.json", "/");
    } else if (source.kind === "starter") {
      identity = `${source.hub} ${starter.id} ${quant}`;
    } else {
      name = source.revision ? `${source.id}@${source.revision}` : source.id;
      identity = `${source.hub} ${wasm.hubRevision(source.id, source.revision)} ${quant}`;
    }
    // Not the tower, so that a model that gains one keeps its other records.
    const folder = (await hashOfText(`${name} ${identity}`)).slice(0, 24);
    const unavailable = (error: unknown) => {
      platform.post({ type: "notice", notice: uncached(error) });
      return undefined;
    };
    const wanted = cache !== "off" && !name.startsWith("file:");
    const storage = wanted ? await platform.openStorage().catch(unavailable) : undefined;
    const shelf = new Shelf(storage, folder, name, platform.post.bind(platform));
    return new Loader(platform, settings, shelf);
  }

  async inspect(): Promise<Inspection> {
    const { source, vision } = this.#settings;
    const [stored, sizes] = [await this.#stored(), await this.#shelf.sizes()];
    const missingOf = (folder: Folder) =>
      footprintOf(folder, vision).bytes - cachedBytes(filesOf(folder, vision), sizes);
    const finish = async (outline: Outline, cachedBytes: number, downloadBytes: number) => {
      const { name, quant, bytes } = outline;
      const { device, obstacle } = await this.#fit(outline);
      return {
        name,
        quant,
        bytes,
        cachedBytes,
        downloadBytes,
        cached: stored !== undefined && downloadBytes === 0,
        fitsStorage: bytes - cachedBytes <= (await this.#shelf.freeBytes()),
        device,
        canRun: !obstacle,
        reason: obstacle?.message,
      };
    };
    if (source.kind === "folder" || (stored && !missingOf(stored))) {
      const folder = stored ?? (await this.#fetchManifest());
      const [outline, missing] = [this.#outlineOf(folder), missingOf(folder)];
      return finish(outline, outline.bytes - missing, missing);
    }
    const size = await estimate(
      await openRepositories(this.#platform, source),
      this.#quant,
      vision,
    );
    const converted = Object.values(this.#shelf.entry.conversion?.files ?? {});
    const cached = Math.min(cachedBytes(converted, sizes), size.bytes);
    const baseBytes = Math.round(size.baseBytes * (1 - cached / size.bytes));
    return finish(size, cached, size.checkpointBytes + baseBytes);
  }

  load(): Promise<Model> {
    const converts = this.#settings.source.kind !== "folder";
    return this.#shelf.locked(async () => {
      const stored = await this.#stored();
      try {
        if (stored) return await this.#loadFolder(stored, false);
      } catch (error) {
        // A converted record is damaged, or the server has another model by now.
        const { code, message } = error as Failure;
        if (code !== "model_damaged" && code !== "model_unreadable") throw error;
        if (converts) this.#notify("repaired", `${message} (it is being converted again)`);
      }
      return this.#loadFolder(await this.#obtain(), converts);
    });
  }

  /** The model as it last loaded, unless the caller wants it afresh, or with a tower that it lacks. */
  async #stored(): Promise<Folder | undefined> {
    await this.#shelf.open();
    try {
      const { manifest, manifest_sha256 } = this.#shelf.entry;
      if (!manifest || this.#settings.cache !== "use") return undefined;
      // It holds the calibration, which no file's hash covers.
      if ((await hashOfText(manifest)) !== manifest_sha256) return undefined;
      const folder = readManifest(manifest);
      return this.#settings.vision && !folder.model.vision ? undefined : folder;
    } catch {
      return undefined;
    }
  }

  async #obtain(): Promise<Folder> {
    const { source, vision } = this.#settings;
    if (source.kind === "folder") return this.#fetchManifest();
    const repositories = await openRepositories(this.#platform, source);
    const plan = await estimate(repositories, this.#quant, vision);
    await this.#checkFit(plan);
    const report = (progress: Progress) => {
      this.#platform.post({ type: "progress", progress });
    };
    return readManifest(await convert(repositories, plan, this.#shelf, report));
  }

  async #fetchManifest(): Promise<Folder> {
    const url = this.#files.locate("manifest.json");
    const bytes = await downloadUnsized(this.#platform, url).catch((cause: unknown) => {
      const message = `cannot read ${url}: ${messageOf(cause)}`;
      throw errorOf({ code: "model_unreadable", message });
    });
    return readManifest(new TextDecoder().decode(bytes));
  }

  async #loadFolder(folder: Folder, isNewConversion: boolean): Promise<Model> {
    const { device, strictWindow, vision, quant = folder.model.quant } = this.#settings;
    if (quant !== folder.model.quant) {
      throw invalidOption(
        `quant is ${quant}, but the folder was converted to ${folder.model.quant}`,
      );
    }
    const [outline, { manifest }, shelf] = [this.#outlineOf(folder), folder, this.#shelf];
    await this.#checkFit(outline);
    // So that `listCached` can name a download that is cut short.
    if (!shelf.entry.quant) await shelf.update({ quant });
    const host = this.#files.host({ total: outline.bytes });
    const engine = await wasm.Engine.load(manifest, host, offered(device), strictWindow);
    const model = new Model(engine, folder, this.#settings, this.#files, shelf);
    try {
      if (vision) await engine.loadVision(host);
      const mismatch = isNewConversion && (await model.checkConversion());
      if (mismatch) this.#notify("unverified", mismatch);
    } catch (error) {
      engine.free();
      throw error;
    }
    const manifest_sha256 = await hashOfText(manifest);
    if (shelf.entry.manifest !== manifest || shelf.entry.manifest_sha256 !== manifest_sha256) {
      await shelf.update({ manifest, manifest_sha256, quant });
    }
    await shelf.settle(folder.files, extrasOf(folder), folder.goldens);
    return model;
  }

  #outlineOf(folder: Folder): Outline {
    return { ...folder.model, ...footprintOf(folder, this.#settings.vision) };
  }

  async #fit(outline: Outline): Promise<Fit> {
    const found = await fit(this.#settings.device, outline, this.#shelf.isWritable);
    if (outline.vision || !this.#settings.vision) return found;
    const message = `${outline.name} has no vision tower that can be used; load it without vision`;
    return { ...found, obstacle: { code: "invalid_option", message } };
  }

  async #checkFit(outline: Outline): Promise<void> {
    const { obstacle } = await this.#fit(outline);
    if (obstacle) throw errorOf(obstacle);
  }

  #notify(code: Notice["code"], message: string): void {
    this.#platform.post({ type: "notice", notice: { code, message } });
  }
}

/** A loaded model, and what it may still want of its folder: its tower, and files to verify. */

import type { Engine, JobHost, LoadHost } from "../../wasm/decider_wasm.js";
import { errorOf, invalidField, type Failure } from "../errors.js";
import type { Description, Settings } from "../protocol.js";
import type { Check, Verification } from "../types.js";
import type { Files, Reading } from "./files.js";
import { fit } from "./fit.js";
import { extrasOf, footprintOf, type Folder } from "./folder.js";
import { totalBytes, type Shelf } from "./shelf.js";

const ALWAYS: JobHost = { proceed: () => Promise.resolve(true) };
const ASK_FOR_VISION = "load the checkpoint with `vision: true`";

export class Model {
  readonly engine: Engine;
  readonly description: Description;
  readonly #folder: Folder;
  readonly #files: Files;
  readonly #shelf: Shelf;
  /** Even if storage has its tower, so that a program does not depend on what another has stored. */
  readonly #leavesTowerOut: boolean;

  constructor(engine: Engine, folder: Folder, settings: Settings, files: Files, shelf: Shelf) {
    this.engine = engine;
    this.#folder = folder;
    this.#files = files;
    this.#shelf = shelf;
    this.#leavesTowerOut = settings.source.kind === "hub" && !settings.vision;
    const { model, device } = JSON.parse(engine.describe()) as Description;
    this.description = {
      model: { ...model, vision: model.vision && !this.#leavesTowerOut },
      device: { ...device, gpuRejected: files.gpuRejected },
    };
  }

  /** For the first request that has images. */
  async loadVision(signal: AbortSignal): Promise<void> {
    if (this.#leavesTowerOut) {
      throw invalidField(
        ["images"],
        "this model was loaded without a vision tower, so it reads text only",
      );
    }
    const footprint = footprintOf(this.#folder, true);
    const { obstacle } = await fit(this.description.device.kind, footprint, true);
    if (obstacle?.code === "model_too_large") throw errorOf(obstacle);
    const total = totalBytes(this.#folder.visionFiles);
    await this.engine.loadVision(this.#laterHost({ total, signal }));
  }

  /** Adds what the engine cannot know to its refusal of images. */
  advised(failure: Failure): Failure {
    return this.#leavesTowerOut && failure.message.includes("without a vision tower")
      ? { ...failure, message: `${failure.message}; ${ASK_FOR_VISION}` }
      : failure;
  }

  /** The engine knows only that its files were whole when it read them, so they are hashed again. */
  async verify(host: JobHost): Promise<Verification> {
    const files = await this.#checkFiles();
    const report = await this.#replay(host, this.#laterHost({}));
    const checks = report.checks.map((check) => (check.name === files?.name ? files : check));
    return { ...report, checks, passed: report.passed && files?.passed !== false };
  }

  /**
   * Throws if a checkpoint misses its own goldens, and returns a warning if a release misses its
   * published answers. An emulated GPU is spared those, since it would take minutes.
   */
  async checkConversion(): Promise<string | undefined> {
    const [{ model, device }, host] = [this.description, this.#files.host({})];
    await this.engine.verifySample(ALWAYS, host);
    // `verify` would replay every golden, and a checkpoint that has them has no published answers.
    if (this.#folder.goldens || device.software) return undefined;
    const { checks } = await this.#replay(ALWAYS, host);
    const failed = checks.find(({ name, passed }) => name === "published" && passed === false);
    return failed && `DO NOT RELY ON ${model.name} here: ${failed.detail}`;
  }

  async #replay(job: JobHost, files: LoadHost): Promise<Verification> {
    return JSON.parse(await this.engine.verify(job, files)) as Verification;
  }

  /** For reading after the load, which has given up the shelf's lock. */
  #laterHost(reading: Reading): LoadHost {
    const { manifest } = this.#folder;
    return this.#files.host({ ...reading, inTurn: (read) => this.#shelf.revisit(manifest, read) });
  }

  /** Undefined if the model is not stored. */
  async #checkFiles(): Promise<Check | undefined> {
    const sizes = await this.#shelf.sizes();
    if (!this.#folder.files.some(({ sha256 }) => sizes.get(sha256))) return undefined;
    const fetched = extrasOf(this.#folder).filter(({ sha256, size }) => sizes.get(sha256) === size);
    const files = [...this.#folder.files, ...fetched];
    let bad = 0;
    for (const file of files) if (!(await this.#shelf.has(file))) bad++;
    const detail = bad
      ? `${bad} of ${files.length} are missing or damaged in storage; the next load replaces them`
      : `all ${files.length} in storage match their SHA-256`;
    return { name: "files", passed: !bad, detail };
  }
}

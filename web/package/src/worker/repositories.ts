/** Checkpoints and base models, as the converter reads them. */

import * as starter from "../../starter/index.js";
import * as wasm from "../../wasm/decider_wasm.js";
import { errorOf, messageOf } from "../errors.js";
import type { Source } from "../protocol.js";
import { download, downloadUnsized, probe, Refused } from "./download.js";
import { sha256 } from "./hash.js";
import type { Bytes, Platform } from "./platform.js";

/** The largest file that is read whole. The 2B model's adapter has 202 MB. */
const MAX_WHOLE_BYTES = 1 << 30;

const ADVICE: Partial<Record<number, string>> = {
  401: "the model does not exist or is private; check its name, or pass `token`",
  403: "access is refused; accept the model's terms on the Hub, and pass `token`",
};

export interface Repository extends wasm.RepositoryHost {
  /** 0 if there is no such file. */
  size(file: string): Promise<number>;
  /** Called as the bytes of whole files arrive. */
  onBytes?: (count: number) => void;
}

export interface Repositories {
  checkpoint: Repository;
  base: Repository;
}

export async function openRepositories(
  platform: Platform,
  source: Exclude<Source, { kind: "folder" }>,
): Promise<Repositories> {
  const open = (id: string, revision?: string | null) =>
    Hub.open(platform, source.hub, source.token, id, wasm.hubRevision(id, revision));
  const checkpoint =
    source.kind === "hub" ? await open(source.id, source.revision) : new Starter(platform);
  const base = JSON.parse(await wasm.baseOrigin(checkpoint)) as {
    repository: string;
    revision: string | null;
  } | null;
  // A version 2 checkpoint holds all of its weights.
  return { checkpoint, base: base ? await open(base.repository, base.revision) : checkpoint };
}

class Hub implements Repository {
  onBytes?: (count: number) => void;
  commit: string | undefined;
  readonly #platform: Platform;
  readonly #headers: Record<string, string>;
  #root = "";
  /** A file without a length is compressed on its way, and small. */
  readonly #sizes = new Map<string, Promise<number | "unknown">>();

  private constructor(
    readonly id: string,
    platform: Platform,
    token?: string,
  ) {
    this.#platform = platform;
    // Browsers and Node drop this header when a redirect leaves the origin.
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** Resolves a branch to its commit, so that all files come from one. */
  static async open(
    platform: Platform,
    endpoint: string,
    token: string | undefined,
    id: string,
    revision: string,
  ): Promise<Hub> {
    const hub = new Hub(id, platform, token);
    const at = (revision: string) => `${endpoint}/${id}/resolve/${encodeURIComponent(revision)}/`;
    hub.#root = at(revision);
    if (/^[\da-f]{40}$/.test(revision)) {
      hub.commit = revision;
      return hub;
    }
    try {
      for (const file of ["strands_decider_config.json", "hobson_config.json", "config.json"]) {
        const response = await hub.#head(file);
        if (!response) continue;
        hub.commit = response.headers.get("x-repo-commit") ?? undefined;
        hub.#root = at(hub.commit ?? revision);
        return hub;
      }
      throw new Error(
        `no such model at revision ${revision}; for a folder on this site, write "./${id}"`,
      );
    } catch (cause) {
      const message = `cannot read ${endpoint}/${id}: ${messageOf(cause)}`;
      throw errorOf({ code: "model_unreadable", message }, { cause });
    }
  }

  async size(file: string): Promise<number> {
    const size = await this.#size(file);
    return size === "unknown" ? 0 : Math.max(size, 0);
  }

  async read(file: string): Promise<Bytes | undefined> {
    const [size, url, headers] = [await this.#size(file), this.#root + file, this.#headers];
    if (size === -1) return undefined;
    if (size === "unknown") return downloadUnsized(this.#platform, url, headers);
    if (size > MAX_WHOLE_BYTES) throw new Error(`its ${size} bytes are too many to convert here`);
    const onBytes = (bytes: Bytes) => this.onBytes?.(bytes.length);
    return whole(await download(this.#platform, { url, headers, size, onBytes }));
  }

  async readRange(file: string, offset: number, size: number): Promise<Bytes> {
    const wanted = {
      url: this.#root + encodeURIComponent(file),
      headers: this.#headers,
      offset,
      size,
    };
    return whole(await download(this.#platform, wanted).catch(advised));
  }

  /** -1 if there is no such file. */
  #size(file: string): Promise<number | "unknown"> {
    const ask = async () => {
      const headers = (await this.#head(file))?.headers;
      if (!headers) return -1;
      // Across origins an encoding is hidden, and the length would be the compressed one.
      const plain = file.endsWith(".safetensors") || headers.has("x-linked-size");
      const length = headers.get("x-linked-size") ?? headers.get("content-length");
      return plain && length ? Number(length) : "unknown";
    };
    const size = this.#sizes.get(file) ?? ask();
    this.#sizes.set(file, size);
    return size;
  }

  async #head(file: string): Promise<Response | undefined> {
    try {
      return await probe(this.#platform, this.#root + file, this.#headers);
    } catch (error) {
      return error instanceof Refused && error.status === 404 ? undefined : advised(error);
    }
  }
}

/** The starter's checkpoint, which comes with the package. */
class Starter implements Repository {
  readonly id = "starter";
  readonly commit = undefined;
  onBytes?: (count: number) => void;
  readonly #platform: Platform;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  size(file: string): Promise<number> {
    return Promise.resolve(starter.assets[file]?.size ?? 0);
  }

  async read(file: string): Promise<Bytes | undefined> {
    const [text, asset] = [starter.texts[file], starter.assets[file]];
    if (!asset) return text === undefined ? undefined : new TextEncoder().encode(text);
    const onBytes = (bytes: Bytes) => this.onBytes?.(bytes.length);
    const bytes = await download(this.#platform, {
      url: asset.url.href,
      size: asset.size,
      onBytes,
    });
    if (bytes && (await sha256(bytes)) === asset.sha256) return bytes;
    throw new Error(`${asset.url.href} is not the file that came with the package`);
  }

  readRange(): Promise<Bytes> {
    return Promise.reject(new Error("the starter's files are read whole"));
  }
}

function whole(bytes: Bytes | undefined): Bytes {
  if (!bytes) throw new Error("it does not have the length that it should");
  return bytes;
}

function advised(error: unknown): never {
  const advice = error instanceof Refused && ADVICE[error.status ?? 0];
  throw advice ? new Error(`${error.message}: ${advice}`) : error;
}

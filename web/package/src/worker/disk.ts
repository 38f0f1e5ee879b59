/** Storage in Node: a folder beside the native binary's cache. */

import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  promises as fs,
  readSync,
  rmSync,
} from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { parentPort } from "node:worker_threads";
import type { Disk, OpenFile } from "../../wasm/decider_wasm.js";
import type { LockHeld } from "../protocol.js";

/** A lock's holder touches it this often. A lock untouched for three heartbeats is taken over. */
const HEARTBEAT_MS = 5000;

export async function openDisk(): Promise<Disk> {
  const [chosen, caches] = [process.env.DECIDER_WGPU_CACHE, process.env.XDG_CACHE_HOME].map(
    (path) => (path === "" ? undefined : path?.replace(/^~(?=$|[/\\])/, homedir())),
  );
  const root = join(chosen ?? join(caches ?? join(homedir(), ".cache"), "decider-wgpu"), "node");
  await fs.mkdir(root, { recursive: true });

  return {
    locate: (folder) => join(root, folder),

    folders: async () => (await fs.readdir(root)).filter((name) => !name.endsWith(".lock")),

    async sizes(folder) {
      const sizes = new Map<string, number>();
      for (const name of (await fs.readdir(join(root, folder)).catch(unlessMissing)) ?? []) {
        const found = await fs.stat(join(root, folder, name)).catch(unlessMissing);
        if (found) sizes.set(name, found.size);
      }
      return sizes;
    },

    read: (folder, file) => fs.readFile(join(root, folder, file)),

    open: (folder, file) => openFile(join(root, folder, file)),

    async write(folder, file, offset, bytes) {
      await fs.mkdir(join(root, folder), { recursive: true });
      const handle = await fs.open(
        join(root, folder, file),
        constants.O_CREAT | constants.O_WRONLY,
      );
      try {
        await handle.truncate(offset);
        const { bytesWritten } = await handle.write(bytes, 0, bytes.length, offset);
        if (bytesWritten !== bytes.length) throw new Error("the disk is full");
      } finally {
        await handle.close();
      }
    },

    remove: (folder, file = "") =>
      fs.rm(join(root, folder, file), { recursive: true, force: true }),

    tryLock: (folder) => tryLock(join(root, `${folder}.lock`)),

    async freeBytes() {
      const { bavail, bsize } = await fs.statfs(root);
      return bavail * bsize;
    },
  };
}

/** Opens a file for reads by range. It stays readable if deleted, and closes when the worker ends. */
export function openFile(path: string | URL): OpenFile {
  const descriptor = openSync(path, "r");
  const { mtimeMs } = fstatSync(descriptor);
  return {
    read(offset, length) {
      const bytes = new Uint8Array(length);
      const count = readSync(descriptor, bytes, 0, length, offset);
      if (fstatSync(descriptor).mtimeMs !== mtimeMs) throw new Error("it was written to");
      return bytes.subarray(0, count);
    },
    close() {
      closeSync(descriptor);
    },
  };
}

/** A best-effort lock. Two holders would only waste a download, since stored files are hashed on load. */
async function tryLock(path: string): Promise<(() => void) | undefined> {
  try {
    await fs.mkdir(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    const held = await fs.stat(path).catch(unlessMissing);
    if (held && Date.now() - held.mtimeMs > 3 * HEARTBEAT_MS) {
      await fs.rm(path, { recursive: true, force: true });
    }
    return undefined;
  }
  parentPort?.postMessage({ lock: path } satisfies LockHeld);
  const heartbeat = setInterval(
    () => void fs.utimes(path, new Date(), new Date()).catch(() => undefined),
    HEARTBEAT_MS,
  );
  return () => {
    clearInterval(heartbeat);
    parentPort?.postMessage({ lock: null } satisfies LockHeld);
    rmSync(path, { recursive: true, force: true });
  };
}

function unlessMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
}

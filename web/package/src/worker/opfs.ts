/** Storage in the origin's private file system. */

import { sleep, type Storage } from "./platform.js";

const ROOT = "decider-wgpu";

/** These two exist only in workers, so the DOM's types lack them. */
declare const FileReaderSync: new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer };

interface SyncHandle {
  write(bytes: Uint8Array, options: { at: number }): number;
  truncate(size: number): void;
  close(): void;
}

export async function openOpfs(): Promise<Storage> {
  const origin = await navigator.storage.getDirectory();
  const root = () => origin.getDirectoryHandle(ROOT, { create: true });
  const open = async (folder: string, create = false) =>
    (await root()).getDirectoryHandle(folder, { create });
  const snapshot = async (folder: string, file: string) =>
    (await (await open(folder)).getFileHandle(file)).getFile();
  await root();

  return {
    async folders() {
      const names = [];
      for await (const name of (await root()).keys()) names.push(name);
      return names;
    },

    async files(folder) {
      const sizes = new Map<string, number>();
      for await (const entry of (await open(folder).catch(unlessMissing))?.values() ?? []) {
        // Another tab may be writing or removing it.
        const file = entry.kind === "file" && (await entry.getFile().catch(() => undefined));
        if (file) sizes.set(entry.name, file.size);
      }
      return sizes;
    },

    async read(folder, file) {
      const read = async () => (await snapshot(folder, file)).arrayBuffer();
      return new Uint8Array((await read().catch(unlessMissing)) ?? new ArrayBuffer(0));
    },

    // Not an access handle, which only one tab can hold.
    async open(folder, file) {
      const [blob, reader] = [await snapshot(folder, file), new FileReaderSync()];
      return {
        size: blob.size,
        read: (offset, length) =>
          new Uint8Array(reader.readAsArrayBuffer(blob.slice(offset, offset + length))),
        close: () => undefined,
      };
    },

    async write(folder, file, bytes, at) {
      const handle = await (await open(folder, true)).getFileHandle(file, { create: true });
      const access = await patiently(() =>
        (
          handle as unknown as { createSyncAccessHandle(): Promise<SyncHandle> }
        ).createSyncAccessHandle(),
      );
      try {
        access.truncate(at);
        if (access.write(bytes, { at }) !== bytes.length) throw new Error("the storage is full");
      } finally {
        access.close();
      }
    },

    async remove(folder, file) {
      await patiently(async () =>
        file
          ? (await open(folder)).removeEntry(file)
          : (await root()).removeEntry(folder, { recursive: true }),
      ).catch(unlessMissing);
    },

    async lock(folder, work, onWait) {
      const name = `${ROOT}/${folder}`;
      const free = await navigator.locks.request(
        name,
        { ifAvailable: true },
        async (lock) => lock && { result: await work() },
      );
      if (free) return free.result;
      onWait?.();
      return navigator.locks.request(name, work);
    },

    async freeBytes() {
      const { quota = Infinity, usage = 0 } = await navigator.storage.estimate();
      return quota - usage;
    },
  };
}

function unlessMissing(error: unknown): undefined {
  if ((error as Error).name !== "NotFoundError") throw error;
}

/** A tab that was just closed may give up its lock a moment before its files. */
async function patiently<T>(attempt: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (tries === 20 || (error as Error).name !== "NoModificationAllowedError") throw error;
      await sleep(100);
    }
  }
}

/** What the worker needs from a browser or from Node. */

import type { FromWorker } from "../protocol.js";

export type Bytes = Uint8Array<ArrayBuffer>;

export interface Platform {
  post(message: FromWorker): void;
  fetch(url: string, init?: RequestInit): Promise<Response>;
  /** Rejects where nothing can be stored. */
  openStorage(): Promise<Storage>;
  /** Opens the file if `url` is one on this machine. */
  openLocal?(url: string): OpenFile | undefined;
}

/** A file as it was when it was opened. If it has changed since, reading throws. */
export interface OpenFile {
  size: number;
  read(offset: number, length: number): Bytes;
  close(): void;
}

/** Files in folders, one level deep. What is missing reads as empty. */
export interface Storage {
  folders(): Promise<string[]>;
  /** Sizes by name. */
  files(folder: string): Promise<Map<string, number>>;
  read(folder: string, file: string): Promise<Bytes>;
  /** It locks nobody out. Rejects if the file is missing. */
  open(folder: string, file: string): Promise<OpenFile>;
  /** Makes `bytes` the file's contents from `offset` on. */
  write(folder: string, file: string, bytes: Bytes, offset: number): Promise<void>;
  /** A file, or else the whole folder. */
  remove(folder: string, file?: string): Promise<void>;
  /** Runs `work` as the folder's only user, calling `onWait` if another came first. */
  lock<T>(folder: string, work: () => Promise<T>, onWait?: () => void): Promise<T>;
  freeBytes(): Promise<number>;
}

export function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

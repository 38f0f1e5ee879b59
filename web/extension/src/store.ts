/** The extension's local storage. It is never synced, and content scripts do not read it. */

import type * as v from "valibot";
import { Corrections, withCorrection, type Correction } from "./core/corrections.js";
import { validate } from "./core/format.js";
import { Lessons } from "./core/lessons.js";
import { Review, type ReviewItem } from "./core/review.js";
import { defaultSettings, Settings } from "./core/settings.js";

class Stored<Value extends { version: number }> {
  constructor(
    private readonly key: string,
    private readonly schema: v.GenericSchema<unknown, Value>,
    private readonly initial: () => Value,
  ) {}

  /** Throws if it is damaged or from a newer version, so that it is not overwritten. */
  async get(): Promise<Value> {
    const { [this.key]: value } = await chrome.storage.local.get(this.key);
    if (value === undefined) return this.initial();
    return validate(this.schema, value, `The stored ${this.key}`, this.initial().version);
  }

  /** `change` alters the value in place. The lock keeps other pages from undoing it. */
  async update(change: (value: Value) => void): Promise<void> {
    await navigator.locks.request(this.key, async () => {
      const value = await this.get();
      change(value);
      const checked = validate(this.schema, value, "Not saved", value.version);
      await chrome.storage.local.set({ [this.key]: checked });
    });
  }

  async clear(): Promise<void> {
    await navigator.locks.request(this.key, () => chrome.storage.local.remove(this.key));
  }

  watch(listener: () => void): void {
    chrome.storage.local.onChanged.addListener((changes) => {
      if (this.key in changes) listener();
    });
  }
}

export const settings = new Stored("settings", Settings, defaultSettings);
export const corrections = new Stored("corrections", Corrections, () => ({
  version: 2 as const,
  items: [],
}));
export const lessons = new Stored("lessons", Lessons, () => ({ version: 1 as const, items: [] }));
export const review = new Stored("review", Review, () => ({ version: 1 as const, items: [] }));

/** Stores corrections. A post that was covered wrongly also leaves the review list. */
export async function correct(...added: Correction[]): Promise<void> {
  await corrections.update((stored) => {
    stored.items = added.reduce(withCorrection, stored.items);
  });
  const dismissals = added.filter(({ applies }) => !applies);
  if (!dismissals.length) return;
  const clears = ({ hash, judged }: ReviewItem) =>
    dismissals.some(
      (one) => one.hash === hash && (one.everyRule ?? one.question === judged?.question),
    );
  await review.update((stored) => {
    stored.items = stored.items.filter((item) => !clears(item));
  });
}

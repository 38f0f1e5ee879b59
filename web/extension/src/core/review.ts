/** The posts that were covered lately (format version 1). Each keeps the beginning of its text. */

import * as v from "valibot";

const MAX_ITEMS = 100;
const MAX_CHARACTERS = 300;
/** It stands before a picture's alternative text. */
export const PICTURE_MARK = "[Picture]";

const Item = v.strictObject({
  hash: v.string(),
  text: v.string(),
  host: v.string(),
  name: v.string(),
  /** Absent for a muted word. */
  judged: v.optional(
    v.strictObject({ question: v.string(), score: v.number(), model: v.string() }),
  ),
});
export type ReviewItem = v.InferOutput<typeof Item>;

export const Review = v.strictObject({ version: v.literal(1), items: v.array(Item) });

/** Newest first, and each text once. */
export function withItem(items: readonly ReviewItem[], added: ReviewItem): ReviewItem[] {
  const cut = added.text.length > MAX_CHARACTERS;
  const text = cut ? `${added.text.slice(0, MAX_CHARACTERS).toWellFormed()}…` : added.text;
  const others = items.filter(({ hash }) => hash !== added.hash);
  return [{ ...added, text }, ...others].slice(0, MAX_ITEMS);
}

/** Whether an item's text is all of a post, and neither its beginning nor a picture's caption. */
export function isWhole(text: string): boolean {
  return text.length <= MAX_CHARACTERS && !text.startsWith(PICTURE_MARK);
}

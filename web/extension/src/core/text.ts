/** What is done with a post's text before any model reads it. */

import { digest } from "decider-wgpu/internal";

/** The rest of a longer post is not judged. */
export const MAX_POST_CHARACTERS = 4000;
/** In a long text, one abusive sentence would be lost to a small model. */
const MAX_PASSAGE_CHARACTERS = 500;

export function tidy(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

/** Cuts a post into passages: after a sentence if one ends in the second half, else at a space. */
export function passagesOf(text: string): string[] {
  const passages = [];
  let rest = text.slice(0, MAX_POST_CHARACTERS);
  while (rest.length > MAX_PASSAGE_CHARACTERS) {
    const head = rest.slice(0, MAX_PASSAGE_CHARACTERS);
    const ends = [/^.*(?:[.!?] |[。！？])/s, /^.* /s].map((end) => end.exec(head)?.[0].length ?? 0);
    const length = ends.find((end) => end > head.length / 2) ?? head.length;
    passages.push(rest.slice(0, length));
    rest = rest.slice(length);
  }
  return [...passages, rest].map((passage) => passage.trim().toWellFormed()).filter(Boolean);
}

/** Scripts that put no spaces between words. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]`;
const WORD_CHARACTER = new RegExp(String.raw`(?!${UNSPACED})[\p{L}\p{M}\p{N}]`, "u");

/** Returns a function that finds a muted word or phrase in a text: whole, and in any case. */
export function mutedMatcher(words: readonly string[]): (text: string) => string | undefined {
  const fold = (text: string) =>
    text
      .normalize("NFKC")
      .toLowerCase()
      .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
      .replaceAll("’", "'");
  const joins = (text: string, at: number) =>
    WORD_CHARACTER.test(text.charAt(at - 1)) && WORD_CHARACTER.test(text.charAt(at));
  const holds = (text: string, word: string) => {
    for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
      if (!joins(text, at) && !joins(text, at + word.length)) return true;
    }
    return false;
  };
  const folded = words.map(fold);
  return (text) => {
    const haystack = words.length ? fold(text) : "";
    return words[folded.findIndex((word) => word && holds(haystack, word))];
  };
}

/** 128 bits. Stored corrections hold these, so the recipe must not change. */
export async function hashOf(...fields: string[]): Promise<string> {
  return (await digest(new TextEncoder().encode(JSON.stringify(fields)))).slice(0, 32);
}

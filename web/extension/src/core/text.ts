/** What is done with a post's text before any model reads it. */

import { digest } from "decider-wgpu/internal";

/** The rest of a longer post is not judged. */
export const MAX_POST_CHARACTERS = 4000;
/** In a long text, one abusive sentence would be lost to a small model. */
const MAX_PASSAGE_CHARACTERS = 500;

const SMALL_CAPITALS = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";
const ALPHABET = "abcdefghijklmnopqrstuvwxyz";

/** JavaScript counts U+FEFF as a space, but it has no width, so it is dropped. */
export function tidy(text: string): string {
  return text.replaceAll("\ufeff", "").replace(/\s+/g, " ").trim();
}

/** The text as a person reads it: without invisible characters, and with styled letters made plain. */
export function plain(text: string): string {
  const unstyled = text
    // Hangul fillers and the blank Braille pattern are drawn as spaces.
    .replace(/[\u115f\u1160\u2800\u3164\uffa0]/g, " ")
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .normalize("NFKC")
    // Underlines and strokes through a letter are combining marks.
    .replace(/[\u0332-\u0338]/g, "")
    // NFKC leaves small capitals, and the white letters in black circles and squares, 32 apart.
    .replace(/[ɢɪɴʀʏʙʜʟᴀ-ᴢꜰꜱꞯ]/g, (small) => ALPHABET[SMALL_CAPITALS.indexOf(small)] ?? small)
    .replace(/[\u{1f150}-\u{1f169}\u{1f170}-\u{1f189}]/gu, (boxed) =>
      ALPHABET.charAt(((boxed.codePointAt(0) ?? 0) - 0x1f150) % 32).toUpperCase(),
    );
  return tidy(unstyled);
}

/** A post's plain text in passages. One ends after a sentence in its second half, or else at a space. */
export function passagesOf(text: string): string[] {
  const passages = [];
  let rest = plain(text).slice(0, MAX_POST_CHARACTERS);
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
  const fold = (text: string) => plain(text).toLowerCase().replaceAll("’", "'");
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

/** Muted words as the user types them: apart by lines or commas, and in quotes to keep a comma. */

import { LIMITS } from "./settings.js";
import { tidy } from "./text.js";

/** A quoted phrase, or anything up to a separator. A comma between digits is part of a number. */
const ENTRY = /[ \t]*"((?:[^"\n]|"")+)"(?=[ \t]*(?:[,;，、\n]|$))|(?:\d,(?=\d)|[^,;，、\t\n])+/g;

/** The words that can be saved, and a sentence on those that cannot. */
export function readMuted(typed: string): { words: string[]; problem: string } {
  const entries = Array.from(typed.matchAll(ENTRY), ([whole, quoted]) =>
    tidy(quoted?.replaceAll('""', '"') ?? whole),
  );
  const all = [...new Set(entries)].filter(Boolean);
  const long = all.find((word) => word.length > LIMITS.mutedWord);
  const fitting = all.filter((word) => word.length <= LIMITS.mutedWord);
  const excess = fitting.length - LIMITS.mutedWords;
  const problems = [
    long &&
      `“${long.slice(0, 30).toWellFormed()}…” is not muted: it has ${long.length} characters, and the most is ${LIMITS.mutedWord}. Shorten it, or split it into lines.`,
    excess > 0 &&
      `Only the first ${LIMITS.mutedWords} are muted. Remove ${excess} to mute them all.`,
  ];
  return {
    words: fitting.slice(0, LIMITS.mutedWords),
    problem: problems.filter(Boolean).join(" "),
  };
}

/** The text that `readMuted` reads as these words. */
export function writeMuted(words: readonly string[]): string {
  const written = (word: string) =>
    readMuted(word).words[0] === word ? word : `"${word.replaceAll('"', '""')}"`;
  return words.map(written).join("\n");
}

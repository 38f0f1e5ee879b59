/** What a short text looks like. Only the word "ago" ties this to a language. */

/** A clock time, a date in figures, a year after a day, or an age such as `3h` or `3 days ago`. */
export const DATE =
  /\b\d\d?:\d\d\b|\b\d+[-/.]\d\d?[-/.]\d+\b|\b\d\d?\b\D{1,12}\b\d{4}\b|^\d\d? ?[mhdwy]$|\d \S+ ago\b/i;
/** A link that a person wrote as part of a post: a hashtag or an address. */
export const WRITTEN_LINK = /^[#＃]\p{L}|:\/\/|^www\./u;
export const MENTION = /^(@|\/?u\/)/;

/** Two characters stand for a word in scripts that put no spaces between words. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]{1,2}|[\p{L}\p{M}'’]+/gu;

export function hasWords(text: string): boolean {
  return /[\p{L}\p{Extended_Pictographic}]/u.test(text);
}

export function countWords(text: string): number {
  return text.match(WORD)?.length ?? 0;
}

export function endsSentence(text: string): boolean {
  return /\p{Sentence_Terminal}[^\p{L}\p{N}]*$/u.test(text);
}

/** Whether it reads like a name, a rank, a count or a date. A short reply does too. */
export function isLabel(text: string): boolean {
  const words = countWords(text);
  if (words <= 7 && DATE.test(text)) return true;
  return !endsSentence(text) && words <= (/\d/.test(text) ? 5 : 3);
}

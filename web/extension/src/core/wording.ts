/** From what a user types for a rule to the yes/no question that the model is asked. */

import { tidy } from "./text.js";

const QUESTION_MARK = /[?？؟]/;
const POSTS =
  "posts?|comments?|messages?|tweets?|repl(?:y|ies)|threads?|content|stuff|things|anything|everything|something|people|anyone|pictures?|images?|photos?";
/** "Cover", "filter" and "flag" begin topics too, so they count as orders only before a word for posts. */
const ORDER = new RegExp(
  String.raw`^(?:(?:can|could|will) you )?(?:please )?(?:(?:hide(?! and)|block(?! ?chain)|mute|remove|filter out|get rid of|no(?: more)?|(?:stop showing|never show|do(?:n['’]?t| not) show)(?: me)?|i do(?:n['’]?t| not) want(?: to (?:see|read))?)|(?:cover|blur|filter|flag|ban|skip)(?=.*\b(?:${POSTS})\b)) (?:(?:all|any|every|the) )*`,
  "i",
);
const SUBJECT = new RegExp(
  String.raw`^(?:(?:all|any) )?(?:${POSTS}) (?:(?:that|which|who) (?:are |is )?)?(?:(?:talk(?:s|ing)? )?about|on|of|related to|regarding|(?:mention|discuss|show)(?:e?s|ing)?) (.+)`,
  "i",
);

/**
 * What stored words ask: a question is asked as it is, and other words name a subject. Corrections
 * are filed under the result, so this must never change. New wordings belong in `suggestQuestion`.
 */
export function questionOf({ words, pictures }: { words: string; pictures?: boolean }): string {
  if (QUESTION_MARK.test(words)) return tidy(words);
  const subject = tidy(words).replace(/\.$/, "");
  return pictures ? `Does this picture show ${subject}?` : `Is this about ${subject}?`;
}

export function withQuestionMark(question: string): string {
  return QUESTION_MARK.test(question) ? tidy(question) : `${tidy(question).replace(/[.!]+$/, "")}?`;
}

/** A question for a topic, for an order such as "hide posts about cooking", or for an unmarked question. */
export function suggestQuestion(typed: string, pictures = false): string {
  const isPoliteOrder = /^\w+ you /.test(tidy(typed)) && ORDER.test(tidy(typed));
  if (QUESTION_MARK.test(typed) && !isPoliteOrder) return tidy(typed);
  const words = tidy(typed)
    .replace(/[.!?]+$/, "")
    .replace(ORDER, "");
  if (
    /^(is|are|was|does|do|did|has|can|could|would|should) (this|it|the|they|there)\b/i.test(words)
  ) {
    return withQuestionMark(words.charAt(0).toUpperCase() + words.slice(1));
  }
  const after = (pattern: string) => new RegExp(`^(?:${POSTS}) ${pattern}`, "i").exec(words)?.[1];
  const held = after("(?:with|containing|that contains?) (.+)");
  const subject = SUBJECT.exec(words)?.[1];
  const kind = new RegExp(
    `^(.+) (?:posts|comments|messages|tweets|replies|pictures|images|photos)$`,
    "i",
  ).exec(words)?.[1];
  if (subject ?? pictures) return questionOf({ words: subject ?? held ?? kind ?? words, pictures });
  if (held) return `Does this contain ${held}?`;
  const quality =
    after("(?:that|which|who) (?:are|is) (.+)") ??
    after("((?:\\w+ing|from|by) .+)") ??
    /^(?:any|every|some)thing (\w+)$/i.exec(words)?.[1];
  if (quality) return `Is this ${quality}?`;
  const deed = after("(?:that|which|who) (.+)");
  // After "anything" the verb has its -s, which "Does this" cannot take.
  if (deed) return /^\w+[^s]s\b/.test(deed) ? `Is this a post that ${deed}?` : `Does this ${deed}?`;
  if (kind) return `Is this ${/^[aeiou]/i.test(kind) ? "an" : "a"} ${kind} post?`;
  return questionOf({ words });
}

/** The signs that a text has an author: a name, or failing that an avatar or a date. */

import { HEADING_TAGS, PROSE_TAGS } from "./elements.js";
import { Holds } from "./holds.js";
import { Means } from "./names.js";
import type { Outline } from "./outline.js";
import {
  countWords,
  DATE,
  endsSentence,
  hasWords,
  isLabel,
  MENTION,
  WRITTEN_LINK,
} from "./wording.js";

/** How sure a byline is. Those below `avatar` are guesses, and may be a post's own words. */
export const Rank = {
  /** A few words that stand by themselves above a text. */
  lead: 1,
  /** A few words that read like a date. */
  date: 2,
  /** A link such as `@ann`. */
  handle: 3,
  avatar: 4,
  time: 5,
  /** An element that is named as an author. */
  named: 6,
  /** The same with a link, or a link to a profile. */
  linked: 7,
  /** The author in the page's microdata. */
  declared: 8,
};

const NAMELESS = [Rank.date, Rank.avatar, Rank.time];
const MAX_NAME_CHARACTERS = 100;
const MAX_NAME_WORDS = 8;
/** Beside more bare text than this, a name or a date is part of a sentence. */
const MAX_BYLINE_CHARACTERS = 60;
/** The address of a person's page, but not of a post below it. */
const PROFILE =
  /(^|\/)((u|users?|members?|profiles?|people|channel|author)\/(\d+\/)?|[@~]|User:)[^/?#]+\/?([?#]|$)|\b(user\?id|(member(list)?|profile)\.php\?|action=profile)/i;

export interface Byline {
  rank: number;
  name?: string;
  /** How many of the text's characters are this guess, which may be all that a post says. */
  length?: number;
  /** Whether only an address says that this is a person, as it does of a mention. */
  isBareLink?: boolean;
}

export function isAuthor(byline: Byline | undefined): boolean {
  return byline !== undefined && byline.rank >= Rank.named;
}

export function isGuess(byline: Byline | undefined): boolean {
  return byline !== undefined && byline.rank < Rank.avatar;
}

/** The byline that an element is by its own names. `inner` is the best one inside it. */
export function ownByline(node: Outline, inner: Byline | undefined): Byline | undefined {
  const { element, means, tag, sample, length } = node;
  if (/mention/i.test(element.getAttribute("class") ?? "")) return undefined;
  if (means & Means.author && length) {
    const isDeclared = element.getAttribute("itemprop") === "author";
    const rank = isDeclared ? Rank.declared : holdsLink(node) ? Rank.linked : Rank.named;
    return { rank, name: isAuthor(inner) ? inner?.name : nameIn(node) };
  }
  if (isAuthor(inner)) return undefined;
  const isShort = length > 0 && length <= MAX_NAME_CHARACTERS;
  if (tag === "a" && isShort && !WRITTEN_LINK.test(sample) && !DATE.test(sample)) {
    if (PROFILE.test(element.getAttribute("href") ?? "")) {
      const rank = MENTION.test(sample) ? Rank.handle : Rank.linked;
      return { rank, name: nameIn(node), isBareLink: true };
    }
  }
  if (means & Means.name && isShort) return { rank: Rank.named, name: nameIn(node) };
  if (means & Means.time && isShort) return { rank: Rank.time };
  if (inner) return undefined;
  if (means & Means.avatar && length <= 2) return { rank: Rank.avatar };
  const isLine = node.bare && node.children.every(({ isInline }) => isInline);
  const isText = tag === "li" || isPlainParagraph(node) || endsSentence(sample);
  if (isLine && isShort && !isText && DATE.test(sample)) return { rank: Rank.date, length };
  return leadOf(node);
}

function leadOf(node: Outline): Byline | undefined {
  const [first, ...rest] = node.children.filter(({ sample }) => hasWords(sample));
  if (!first || node.hasWords || PROSE_TAGS.has(node.tag) || first.length > MAX_BYLINE_CHARACTERS)
    return;
  if (isPlainParagraph(first) || first.holds & Holds.heading || !isLabel(first.sample)) return;
  const isAbove = rest.some(
    (other) => other.speech && (!other.isInline || other.signature !== first.signature),
  );
  return isAbove ? { rank: Rank.lead, length: first.speech } : undefined;
}

/** The children whose bylines count. The others are mentions or dates within a sentence. */
export function signingChildren(node: Outline, lastText: string): Outline[] {
  const signed = node.children.filter(({ byline }) => byline);
  if (!signed.length) return signed;
  if (!node.hasWords) {
    return isPlainParagraph(node) ? signed.filter(({ byline }) => !byline?.isBareLink) : signed;
  }
  const isSentence = node.bare.length > MAX_BYLINE_CHARACTERS || isPlainParagraph(node);
  const isDated = DATE.test(lastText) || (!isSentence && holdsDate(node));
  const isComplete = (child: Outline) =>
    isAuthor(child.byline) && (!child.isInline || holdsDate(child));
  const hasComplete = signed.some(isComplete);
  const authors = signed.filter((child) => {
    if (!isAuthor(child.byline) || hasComplete) return isComplete(child);
    if (isDated) return true;
    const isFirst = !hasWords(child.element.previousSibling?.nodeValue ?? "");
    if (isFirst && /^\s*:/.test(child.element.nextSibling?.nodeValue ?? "")) return true;
    if (child.byline?.isBareLink)
      return !isSentence && /\bby$|^(sa(id|ys)|wr(ote|ites))\W*$/i.test(node.bare);
    return !MENTION.test(child.sample) && (isFirst || !isSentence);
  });
  const keepsRest = authors.length > 0 || !isSentence;
  return signed.filter((child) => {
    if (isAuthor(child.byline)) return authors.includes(child);
    return child.byline?.rank !== Rank.handle && (keepsRest || !child.isInline);
  });
}

/** On a site whose names mean nothing, the link that opens a post is its author. */
export function leadingName(unit: Outline): string | undefined {
  for (let at: Outline | undefined = unit; at; at = at.children.find(({ length }) => length)) {
    if (at.means & Means.link) {
      const isName = countWords(at.sample) <= 4 && /^[@\p{L}]/u.test(at.sample);
      return isName && !DATE.test(at.sample) && !WRITTEN_LINK.test(at.sample)
        ? nameIn(at)
        : undefined;
    }
    if (at.hasWords) break;
  }
  return undefined;
}

/** Whether it is a title, and not a name that is set as a small heading. */
export function isHeading({ tag, byline, sample }: Outline): boolean {
  if (!HEADING_TAGS.has(tag) || (byline && !isGuess(byline))) return false;
  return !(/h[456]/.test(tag) && isLabel(sample));
}

/** Whether it is a title that leads to another page, as a recommendation has. */
export function isHeadline(node: Outline): boolean {
  const isLinked = node.length > 0 && node.speech === 0;
  return HEADING_TAGS.has(node.tag) && isLinked && !node.byline && countWords(node.sample) > 2;
}

function isPlainParagraph({ tag, classes }: Outline): boolean {
  return tag === "p" && !classes;
}

function holdsDate({ byline, children }: Outline): boolean {
  const isDate = byline?.rank === Rank.date || byline?.rank === Rank.time;
  return isDate || children.some((child) => child.isInline && holdsDate(child));
}

function holdsLink({ means, length, children, byline }: Outline): boolean {
  if (!length || byline?.rank === Rank.time || byline?.rank === Rank.date) return false;
  return (means & Means.link) !== 0 || children.some(holdsLink);
}

/** The first text in the element, since a badge, a handle or a date may follow the name. */
function nameIn({ element, bare, children }: Outline): string | undefined {
  const first = children.find(
    ({ length, byline }) => length && !(byline && NAMELESS.includes(byline.rank)),
  );
  const name = bare.replace(/^(posted )?by\b:?|( |^)(says|said|wrote|writes)\W*$|:$/gi, "").trim();
  const isName =
    /[\p{L}\p{N}]/u.test(name) && countWords(name) <= MAX_NAME_WORDS && !DATE.test(name);
  // Bare text before a link or a bold word introduces the name, as "von" does.
  const isIntroduction = first && (first.means & Means.link || /^(b|strong)$/.test(first.tag));
  const isLeading = hasWords(element.firstChild?.nodeValue ?? "");
  if (first && (!isName || !isLeading || isIntroduction)) return nameIn(first);
  return isName ? name.slice(0, MAX_NAME_CHARACTERS).toWellFormed() : undefined;
}

/** Cuts an element's content into pieces, each of which one person wrote if anyone did. */

import { Rank } from "./bylines.js";
import { HEADING_TAGS, PROSE_TAGS, SILENT_TAGS } from "./elements.js";
import { Holds } from "./holds.js";
import { Means, TEXTS } from "./names.js";
import { SAMPLE_CHARACTERS, type Outline } from "./outline.js";
import { isLabel } from "./wording.js";

/** Some of an element's children and, if `isWhole`, its bare text too. */
export class Piece {
  readonly sample: string;
  readonly length: number;
  /** How many of its characters are not in links, trim or headings. */
  readonly speech: number;
  readonly isLabel: boolean;

  constructor(
    readonly node: Outline,
    readonly members: Outline[],
    readonly isWhole: boolean,
  ) {
    const sum = (nodes: Outline[], count: (node: Outline) => number) =>
      nodes.reduce((total, one) => total + count(one), 0);
    const bare = isWhole ? node.length - sum(node.children, ({ length }) => length) : 0;
    const samples = members.slice(0, 10).map(({ sample }) => sample);
    this.sample = [isWhole ? node.bare : "", ...samples]
      .join(" ")
      .trim()
      .slice(0, SAMPLE_CHARACTERS);
    this.length = bare + sum(members, ({ length }) => length);
    const spoken = members.filter(({ tag, isTrim }) => !isTrim && !HEADING_TAGS.has(tag));
    this.speech = (node.hasWords ? bare : 0) + sum(spoken, ({ speech }) => speech);
    this.isLabel = this.length <= SAMPLE_CHARACTERS && isLabel(this.sample);
  }
}

const contents = new WeakMap<Outline, (Piece | Outline)[]>();

/** In the page's order, an element's own pieces and the children that are cut up by themselves. */
export function contentOf(node: Outline): (Piece | Outline)[] {
  let content = contents.get(node);
  if (!content) contents.set(node, (content = cut(node)));
  return content;
}

/** Whether an element's children are posts, though they may be plain paragraphs. */
export function isList({ means, holds, children, element }: Outline): boolean {
  if (means & Means.thread) return true;
  if (means & (TEXTS | Means.quote) || holds & Holds.heading) return false;
  const isLines = children.length > 0 && children.every(({ tag }) => tag === "p");
  return isLines && /auto|scroll/.test(getComputedStyle(element).overflowY);
}

function cut(node: Outline): (Piece | Outline)[] {
  const { means, holds, children } = node;
  if (!node.length || (isSilent(node) && !(holds & Holds.example))) return [];
  if (means & (Means.formatted | Means.quote)) return [new Piece(node, children, true)];

  const belongs = membership(node);
  const isMember = children.map(belongs);
  // A link or a caption between two paragraphs is part of the text. At either end it is an action.
  const [first, last] = [isMember.indexOf(true), isMember.lastIndexOf(true)];
  const isIn = (child: Outline, at: number) =>
    isMember[at] === true || (at > first && at < last && !isApart(node, child));

  if (node.hasWords || (node.bare && !(holds & Holds.byline))) {
    const rest = children.filter((child, at) => !isIn(child, at));
    return [new Piece(node, children.filter(isIn), true), ...rest];
  }
  const runs: (Outline | Outline[])[] = [];
  for (const [at, child] of children.entries()) {
    const run = runs.at(-1);
    if (!isIn(child, at)) runs.push(child);
    else if (Array.isArray(run)) run.push(child);
    else runs.push([child]);
  }
  return runs.flatMap((run): (Piece | Outline)[] => {
    if (!Array.isArray(run)) return [run];
    return run.some(({ length }) => length) ? [new Piece(node, run, runs.length === 1)] : run;
  });
}

/** Returns the test of whether a child is part of the element's own text. */
function membership(node: Outline): (child: Outline) => boolean {
  const { means, holds, children } = node;
  if (!node.hasWords && isList(node)) return () => false;
  const isFramed = (holds & Holds.byline) !== 0;
  const hasNamedText = children.some((child) => child.holds & Holds.text && !child.isTrim);
  const isProse = (child: Outline) => isPlainProse(child) && !isApart(node, child);
  const hasProse = children.some((child) => isProse(child) && !HEADING_TAGS.has(child.tag));
  const hasParagraph = hasProse || children.some(({ tag }) => tag === "p");
  // All that such an element holds is one text, whatever its tags and classes are.
  const isBody =
    !isFramed &&
    (node.isExample ||
      node.hasWords ||
      (means & TEXTS && hasParagraph) ||
      (means & Means.body && !hasNamedText));
  return (child) => {
    if (isApart(node, child)) return false;
    if (child.isInline) {
      if (node.hasWords) return !(isFramed && child.means & Means.body);
      return isBody || (!isFramed && (hasProse || (!hasNamedText && !child.isTrim)));
    }
    if (child.tag === "table" && hasProse) return true;
    if (isProse(child)) return hasProse || !isFramed || node.hasWords;
    const isText = child.speech > 0 || PROSE_TAGS.has(child.tag) || !child.classes || !child.length;
    const isTrim = child.isTrim && !(isBody && means & Means.body && PROSE_TAGS.has(child.tag));
    return (isBody || node.hasWords) && isText && !isTrim;
  };
}

/** Whether a child is a byline or another post, or holds one. */
function isApart(node: Outline, child: Outline): boolean {
  if (child.holds & (Holds.post | Holds.example)) return true;
  const isSeries =
    child.holds & Holds.series || (node.holds & Holds.series && node.units?.has(child));
  if (isSeries && !(node.means & Means.body) && !node.isExample) return true;
  return (node.holds & child.holds & Holds.byline) !== 0 && !node.mentions?.has(child);
}

/** Whether it is a block as a site's formatter writes it, unlike a menu or a title. */
function isPlainProse(node: Outline): boolean {
  const { tag, classes, means, children } = node;
  if (means & Means.quote) return !node.isInline && node.speech > 0;
  if (classes || means || !PROSE_TAGS.has(tag)) return false;
  if (tag !== "ul" && tag !== "ol") return !(node.holds & Holds.headline);
  const isPlain = (item: Outline) =>
    item.children.every((child) => child.isInline || PROSE_TAGS.has(child.tag));
  return node.speech > 0 && !node.units && children.every((item) => !item.classes && isPlain(item));
}

/** Whether it is a control, a name or a date and nothing else. */
function isSilent({ tag, byline, bylineDepth, isInline, length }: Outline): boolean {
  if (SILENT_TAGS.has(tag)) return true;
  return isInline && length <= 100 && bylineDepth === 0 && (byline?.rank ?? 0) >= Rank.avatar;
}

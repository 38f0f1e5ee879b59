/** What surrounds a point in a page: its post, its byline, and what the elements around it are named. */

import { isAuthor, isGuess, type Byline } from "./bylines.js";
import { HEADING_TAGS } from "./elements.js";
import { Holds } from "./holds.js";
import { Means, TEXTS } from "./names.js";
import type { Outline } from "./outline.js";
import { isList } from "./pieces.js";

/** A byline, or a post's name, says nothing of text that is this many forks of the tree away. */
const MAX_FORKS = 5;

/** How surely an element's names say that it is a post's body. */
export const Grade = { none: 0, text: 1, body: 2 };

export interface Place {
  byline?: Byline | undefined;
  /** Whether the byline comes after the text. */
  isSignedBelow?: boolean;
  /** How many forks of the tree lie between the byline and here. */
  forks: number;
  /** The nearest element that is a whole post. */
  unit?: Outline | undefined;
  /** The nearest element that has a sibling like itself. */
  item?: Outline;
  /** Whether several of that item's twins hold posts. */
  isAmongPosts?: boolean;
  /** Shared by the neighbouring pieces that no byline or post divides. */
  stretch: object;
  /** `Means.comment`, `Means.post` or 0, as the surrounding post is named. */
  named: number;
  grade: number;
  /** Whether it is in an element that is named as text, with no byline between. */
  isInText?: boolean;
  /** Whether it is in one of several posts alike, or lies between such posts. */
  isRepeated?: boolean;
  /** Whether it is in a list of messages, which need have no authors. */
  isListed?: boolean;
  /** Whether it is in the text that the page's title belongs to. */
  isArticle?: boolean;
  isTrim?: boolean;
  isAside?: boolean;
  /** Whether it is in a link, a control or a heading. */
  isCaption?: boolean;
  /** The body around it that the user's example matches. */
  example?: Outline | undefined;
}

export function topOfPage(): Place {
  return { forks: 0, stretch: {}, named: 0, grade: Grade.none };
}

/** The place below an element that has several children. */
export function forked(place: Place): Place {
  if (place.forks < MAX_FORKS) return { ...place, forks: place.forks + 1 };
  return { ...place, byline: undefined, named: 0, isRepeated: false, isArticle: false };
}

/** The place inside `node`, given the place between the children of its parent. */
export function enter(node: Outline, parent: Outline, outer: Place): Place {
  const place = { ...outer };
  enterPost(place, node, parent);
  takeByline(place, node);
  applyNames(place, node, parent);
  return place;
}

function enterPost(place: Place, node: Outline, parent: Outline): void {
  const { twins, isListed } = siblingsIn(parent);
  const isTwin = twins.has(node);
  const named = !node.isPost ? 0 : node.means & Means.comment ? Means.comment : Means.post;
  const isInThread = (parent.means & Means.thread) !== 0 && !isAuthor(parent.byline);
  const isMember = isTwin && !parent.alternating && (named !== 0 || (isInThread && !node.isTrim));
  // A message that follows another by the same author often has no byline.
  const isFollowUp = isTwin && parent.holds & Holds.thread && parent.units && !parent.byline;
  const isRepeated = isMember || isFollowUp || parent.units?.get(node) || isReply(node, place);
  // Within a signed post, what has no author of its own is a part of that post.
  const isSigned = isAuthor(place.byline) && place.unit && !place.isArticle;
  const isPart =
    isSigned &&
    (named
      ? !isRepeated && !isAuthor(node.byline) && !isAlike(node, place.unit)
      : isGuess(node.byline));

  if (isListed && !node.isTrim && (isTwin || node.byline)) place.isListed = true;
  if ((isRepeated || parent.units?.has(node)) && !isPart) {
    place.isRepeated = isRepeated || isWrappedLikeOthers(node, place);
    place.named =
      isInThread && !parent.alternating && isRepeated ? Means.comment : named || place.named;
    place.isAside &&= !(isInThread && isRepeated);
    place.unit = node;
    place.byline = undefined;
    place.forks = 0;
    place.stretch = {};
    place.grade = Grade.none;
    place.isTrim = place.isArticle = false;
  } else if (named) {
    // This may be only the body of a post whose byline is further out.
    if (place.isArticle && named === Means.comment)
      [place.byline, place.isArticle] = [undefined, false];
    if (!place.byline) place.forks = 0;
    if (!place.byline || !place.unit) place.unit = node;
    place.isRepeated ||= isWrappedLikeOthers(node, place);
    place.named = Math.max(named, place.named);
    place.stretch = {};
  }
  if (isTwin) {
    place.item = node;
    place.isAmongPosts = siblingsIn(parent).wrappers.has(node);
  }
}

function takeByline(place: Place, node: Outline): void {
  const [{ byline }, outer] = [node, place.byline];
  if (!byline) return;
  if (byline !== outer) {
    const isSignedBelow = isBylineLast(node);
    // The link below a post is to someone who liked or edited it, if there is a name above.
    const isBystander = byline.isBareLink && isSignedBelow && place.unit && !place.isSignedBelow;
    const isAsSure = !isGuess(byline) || byline.rank >= (outer?.rank ?? 0);
    if (isAuthor(outer) ? !isAuthor(byline) || isBystander : !isAsSure) return;
    if (!outer) place.stretch = {};
    [place.byline, place.isSignedBelow] = [byline, isSignedBelow];
  }
  place.forks = 0;
}

function applyNames(place: Place, node: Outline, parent: Outline): void {
  const { means, holds, byline, isPost, isTrim } = node;
  if (means & Means.remark) [place.named, place.isArticle] = [Means.comment, false];
  const isSigned = byline && !isGuess(byline);
  if (holds & Holds.title && (isSigned || isPost) && place.named !== Means.comment) {
    place.isArticle ||= !place.isRepeated;
  }

  // An element that is named as a body and has a byline in it is only a wrapper.
  const isWrapper = holds & (Holds.byline | Holds.thread) && !node.hasWords && !node.isInline;
  if (isWrapper || place.unit === node) place.isInText = false;
  else if (means & TEXTS && !isPost) place.isInText = true;
  if (isWrapper) place.grade = Grade.none;
  else if (means & (Means.body | Means.formatted)) place.grade = Grade.body;
  else if (means & (Means.text | Means.comment | Means.post)) place.grade ||= Grade.text;
  else if (parent.length > node.length) place.grade = place.isInText ? Grade.text : Grade.none;

  if (node.isExample) place.example = node;
  else if (isTrim || holds & (Holds.byline | Holds.post)) place.example = undefined;
  if (isTrim) place.isTrim = true;
  if (means & Means.aside) place.isAside = true;
  const isLink = means & (Means.link | Means.control) && !node.speech;
  if (isLink || HEADING_TAGS.has(node.tag)) place.isCaption = true;
}

function isAlike(node: Outline, other: Outline | undefined): boolean {
  return (
    node.tag === other?.tag && node.classes.split(" ", 1)[0] === other.classes.split(" ", 1)[0]
  );
}

/** Whether an element is shaped like the post around it, as an only reply is. */
function isReply(node: Outline, { unit }: Place): boolean {
  const { byline, bylineDepth, speech } = node;
  if (!byline || !speech || !isAlike(node, unit)) return false;
  // Guesses differ from post to post, so there the classes must do.
  if (isGuess(byline) && node.classes && node.classes === unit?.classes) return true;
  return (
    byline !== unit?.byline &&
    byline.rank === unit?.byline?.rank &&
    bylineDepth === unit.bylineDepth
  );
}

/** Whether a post is all that is in a wrapper whose twins hold posts too. */
function isWrappedLikeOthers({ length, holds }: Outline, { item, isAmongPosts }: Place): boolean {
  return isAmongPosts === true && item?.length === length && !(holds & Holds.title);
}

function isBylineLast({ children, byline }: Outline): boolean {
  const first = children.find(
    (child) => child.byline === byline || (child.speech && !child.isTrim),
  );
  return first !== undefined && first.byline !== byline;
}

interface Siblings {
  /** The children that have a sibling like themselves. */
  twins: Set<Outline>;
  /** The twins among which several hold posts. */
  wrappers: Set<Outline>;
  isListed: boolean;
}

const siblings = new WeakMap<Outline, Siblings>();
const UNRELATED: Siblings = { twins: new Set(), wrappers: new Set(), isListed: false };

function siblingsIn(node: Outline): Siblings {
  let known = node.isInline ? UNRELATED : siblings.get(node);
  if (known) return known;
  const blocks = node.children.filter(({ isInline, tag }) => !isInline || tag.includes("-"));
  const isListed = isList(node);
  if (blocks.length < 2 && !isListed) known = UNRELATED;
  else {
    const groups = [...Map.groupBy(blocks, ({ signature }) => signature).values()];
    const twins = groups.filter(({ length }) => length > 1);
    const wrappers = twins.filter(
      (group) => group.filter(({ holds }) => holds & Holds.post).length > 1,
    );
    known = { twins: new Set(twins.flat()), wrappers: new Set(wrappers.flat()), isListed };
  }
  siblings.set(node, known);
  return known;
}

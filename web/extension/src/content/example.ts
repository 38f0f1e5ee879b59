/**
 * Turns a comment that the user has pointed at into a description of its like. An example is
 * stored as `{"version":1,"path":[…]}`, with a selector for each element from a post down to its body.
 */

import * as is from "./elements.js";
import { Holds } from "./holds.js";
import { meaningOf, Means, NAMING, STATE, TEXTS } from "./names.js";
import { Outline } from "./outline.js";
import { Outliner } from "./outliner.js";
import { contentOf, isList, type Piece } from "./pieces.js";
import { isLabel } from "./wording.js";

const VERSION = 1;
const MAX_CHARACTERS = 500;
const MAX_STEPS = 5;
const MAX_MARKS_PER_STEP = 6;
/** How far above the pointed element its body may begin. */
const MAX_LEVELS = 12;
/** How far above a body its post's other parts, such as a signature, may branch off. */
const MAX_POST_LEVELS = 3;
/** A class or an attribute that names one post or one person. */
const PARTICULAR = /\d{3}$|^\d|[-_]\d+$|(^|[-_])by[-_]|[^\w-]/;

/** One element of a path: its tag, and selectors for its classes and attributes. */
interface Step {
  tag: string;
  marks: string[];
  /** Whether the marks name a post or its text. */
  isTelling: boolean;
}

/** `bodies` are the comments on this page that the example matches. */
export function exampleFrom(pointed: Element): { example: string; bodies: Element[] } | undefined {
  const outlineOf = outlines();
  let body = bodyAround(pointed, outlineOf);
  if (!body) return undefined;
  const page = everyElement(document);
  const likesOf = (element: Element) => {
    const example = encode(generalize(pathTo(element, outlineOf), page, outlineOf));
    const matches = matcherOf(example);
    const isBody = (one: Element) =>
      matches?.(one) && !is.isInEditor(one) && outlineOf(one)?.length;
    return { example, bodies: page.filter(isBody) };
  };
  let best = likesOf(body);
  // What seemed a body is one of its paragraphs if the element around it is the one that recurs.
  for (let parent = is.parentOf(body); parent; [body, parent] = [parent, is.parentOf(parent)]) {
    const [inner, outer] = [outlineOf(body), outlineOf(parent)];
    if (!inner || !outer || !mayBeParagraph(inner, outer)) break;
    const wider = likesOf(parent);
    const posts = new Set(best.bodies.map(is.parentOf)).size;
    const needed = isAmongParagraphs(inner, outer) ? Math.max(posts, 2) : posts + 1;
    if (wider.bodies.length < needed) break;
    best = wider;
  }
  return best.bodies.includes(body) ? best : undefined;
}

/** The test of whether an element is a body. Undefined if the example is not one that we wrote. */
export function matcherOf(
  example: string | undefined,
): ((element: Element) => boolean) | undefined {
  try {
    const { version, path } = JSON.parse(example ?? "") as { version: unknown; path: unknown[] };
    if (version !== VERSION || !path.length) return undefined;
    const upward = path.map(String).reverse();
    // This throws if a selector is not valid.
    for (const selector of upward) new DocumentFragment().querySelector(selector);
    return (element) => {
      let at: Element | null = element;
      for (const selector of upward) {
        if (!at?.matches(selector)) return false;
        at = is.parentOf(at);
      }
      return true;
    };
  } catch {
    return undefined;
  }
}

type OutlineOf = (element: Element) => Outline | null;

function outlines(): OutlineOf {
  const outliner = new Outliner();
  return (element) => {
    const steps = outliner.outline(element);
    for (;;) {
      const step = steps.next();
      if (step.done) return step.value;
    }
  };
}

/** The element that holds all of the text around the pointed one. */
function bodyAround(pointed: Element, outlineOf: OutlineOf): Element | undefined {
  const ancestors = ancestorsOf(pointed, MAX_LEVELS).filter((one) => !one.matches("html, body"));
  if (is.isInEditor(pointed) || ancestors.some(is.isUnread)) return undefined;
  // The outermost element that has the pointed one in a piece of its own text is the body.
  let found: Piece | undefined;
  let inner: Element | undefined;
  for (const element of ancestors) {
    const node = outlineOf(element);
    if (found && node && node.holds & Holds.thread) break;
    const holdsPointed = (piece: Piece) =>
      !inner || piece.members.some((one) => one.element === inner);
    const pieces = node
      ? contentOf(node).filter((one): one is Piece => !(one instanceof Outline))
      : [];
    found = pieces.find(holdsPointed) ?? found;
    inner = element;
  }
  if (!found) return undefined;
  // A name and a text that are both spans look like one line, and the user means only the text.
  const { node, members } = found;
  const own = members.find(({ element }) => ancestors.includes(element));
  if (!own || node.bare || !(is.isNeutralTag(own.tag) || own.tag === "a")) return node.element;
  const isLike = ({ element }: Outline) => element.className === own.element.className;
  const isUnique = members.filter(isLike).length === 1;
  const isField = !(node.means & TEXTS) && own.classes && members.every(({ isInline }) => isInline);
  const isNamed = own.means & TEXTS && members.length === 1;
  return isNamed || (isField && isUnique) ? own.element : node.element;
}

function mayBeParagraph(inner: Outline, outer: Outline): boolean {
  const isBody =
    inner.means & (Means.body | Means.formatted) || inner.holds & Holds.byline || inner.isPost;
  if (isBody || isList(outer) || outer.element.matches("html, body")) return false;
  if (inner.isInline || is.PROSE_TAGS.has(inner.tag)) return true;
  const isWrapper = outer.children.length === 1 && inner.classes !== "" && !(outer.means & TEXTS);
  return !(outer.holds & (Holds.byline | Holds.post)) && !isWrapper;
}

function isAmongParagraphs(inner: Outline, outer: Outline): boolean {
  const others = outer.children.filter(
    (one) => one !== inner && one.length && !one.isTrim && !one.byline,
  );
  const isParagraph = (one: Outline) =>
    (one.tag === inner.tag && one.element.className === inner.element.className) ||
    (is.PROSE_TAGS.has(one.tag) && !isLabel(one.sample));
  return others.some(isParagraph);
}

/** From the body up to its post, whose own surroundings differ between comments and replies. */
function pathTo(body: Element, outlineOf: OutlineOf): Step[] {
  const path: Step[] = [];
  for (const element of ancestorsOf(body, MAX_STEPS)) {
    path.push({ tag: element.localName, ...marksOf(element) });
    const node = outlineOf(element);
    const isPost = node && (node.isPost || (node.holds & Holds.byline && path.length > 1));
    if (isPost && path.some(({ marks }) => marks.length)) break;
    if (path.length > 1 && path.some(({ isTelling }) => isTelling)) break;
  }
  return path;
}

/** Names that say what an element is outlast a redesign, so where there are some the rest are left out. */
function marksOf(element: Element): Omit<Step, "tag"> {
  const lasts = (name: string) => name.length <= 50 && !PARTICULAR.test(name) && !STATE.test(name);
  const named = NAMING.flatMap((attribute) => {
    const [, name = "", number] = /^(\D*)(.*)/s.exec(element.getAttribute(attribute) ?? "") ?? [];
    const isLasting = name && lasts(name) && (meaningOf(name) || (!number && attribute !== "id"));
    return isLasting
      ? [{ name, mark: `[${attribute}${number ? "^" : ""}=${CSS.escape(name)}]` }]
      : [];
  });
  for (const name of element.classList)
    if (lasts(name)) named.push({ name, mark: `.${CSS.escape(name)}` });
  const telling = named.filter(
    ({ name }) => meaningOf(name) & (TEXTS | Means.post | Means.comment),
  );
  const marks = (telling.length ? telling : named).map(({ mark }) => mark);
  return { marks: marks.slice(0, MAX_MARKS_PER_STEP), isTelling: telling.length > 0 };
}

/** Drops the marks that other comments lack, and keeps those that tell a body from the rest of its post. */
function generalize(path: Step[], page: Element[], outlineOf: OutlineOf): Step[] {
  const lacks = (chain: Element[]) =>
    path.map(({ marks }, at) => marks.filter((mark) => !chain[at]?.matches(mark)));
  const chains = page
    .filter(({ localName }) => localName === path[0]?.tag)
    .map((element) => ancestorsOf(element, path.length + MAX_POST_LEVELS))
    .filter((chain) => path.every(({ tag }, at) => chain[at]?.localName === tag));
  const groups = Map.groupBy(chains, (chain) => JSON.stringify(lacks(chain)));
  const exact = groups.get(JSON.stringify(path.map(() => []))) ?? [];
  const count = (steps: Step[]) => steps.flatMap(({ marks }) => marks).length;
  const isText = ([element]: Element[]) => {
    const node = element && outlineOf(element);
    return node?.speech && !node.isTrim && !isLabel(node.sample);
  };

  let result = path;
  for (const group of groups.values()) {
    const lacking = lacks(group[0] ?? []);
    const next = result.map((step, at) => ({
      ...step,
      marks: step.marks.filter((mark) => !lacking[at]?.includes(mark)),
    }));
    if (path[0]?.isTelling ? lacking[0]?.length : count(next) * 2 < count(path)) continue;
    const level = lacking.findLastIndex(({ length }) => length);
    if (level < 0 || isBeside(group, exact, level)) continue;
    if (group.filter(isText).length * 2 >= group.length) result = next;
  }
  return result;
}

/** Whether the elements of `group` each share a post with a body, and so are another part of it. */
function isBeside(group: Element[][], bodies: Element[][], level: number): boolean {
  for (let above = level + 1; above <= level + MAX_POST_LEVELS; above++) {
    const within = Map.groupBy(bodies, (chain) => chain[above]);
    const posts = group
      .map((chain) => chain[above])
      .filter((one) => one && within.get(one)?.length === 1);
    if (above === 1 && posts.length) return true;
    if (new Set(posts).size > 1 && posts.length * 2 >= group.length) return true;
  }
  return false;
}

function encode(path: Step[]): string {
  const selectors = path.map(({ tag, marks }) => CSS.escape(tag) + marks.join("")).reverse();
  const example = JSON.stringify({ version: VERSION, path: selectors });
  return example.length <= MAX_CHARACTERS ? example : encode(path.slice(0, -1));
}

/** The element and those around it, up to `count` in all. */
function ancestorsOf(element: Element, count: number): Element[] {
  const ancestors = [];
  for (let at: Element | null = element; at && ancestors.length < count; at = is.parentOf(at)) {
    ancestors.push(at);
  }
  return ancestors;
}

function everyElement(root: ParentNode): Element[] {
  return [...root.querySelectorAll("*")].flatMap((element) =>
    element.shadowRoot ? [element, ...everyElement(element.shadowRoot)] : [element],
  );
}

/** What an element is, as far as its tag, role and names tell. Nothing here knows any site. */

/** Whatever the user types in. The classes are those of code editors, which show plain elements. */
const EDITORS = `input, textarea, select, [contenteditable]:not([contenteditable=false i]),
  [role=textbox], [role=searchbox], [role=combobox],
  .monaco-editor, .ace_editor, .CodeMirror, .cm-editor`;
const FURNITURE = `head, script, style, noscript, template, svg, math, canvas, iframe, object, video,
  audio, button, label, time, h1, nav, header, footer, [role=navigation], [role=banner],
  [role=contentinfo], [role=menu], [role=menubar], [role=toolbar], [role=tablist]`;
const LINKS = "a, summary, [role=button], [role=link]";
const LISTS = "body, main, [role=main], [role=log], [role=feed], [role=list], [aria-live]";
const POSTS =
  "article, [role=article], [role=comment], [role=log], [role=feed], [itemtype*=Comment]";

const INLINE = new Set(
  `a abbr b bdi bdo big br cite code data del dfn em font i img ins kbd mark q rp rt ruby s samp slot
  small strike strong sub sup tt u var wbr`.split(/\s+/),
);
const PROSE = new Set(["p", "blockquote", "pre"]);
const POST_NAME = /comment|post|message|msg|repl(y|ies)|chat|tweet|review|thread|answer/i;
const LIST_NAME = /(^|[-_\s])(chat|log|feed|list|stream|messages|comments|posts|replies)(\s|$)/i;
const BYLINE_NAME =
  /(^|[-_\s])(author|user[-_]?name|nick|byline|timestamp|date|meta(data)?)([-_]?name)?(\s|$)/i;
const MAX_BYLINE_CHARACTERS = 80;
/** How far above a text its post's own element may be. */
const MAX_WRAPPERS = 10;

/** The elements that the extension has added. */
export const ours = new WeakSet<Node>();

/** Across a shadow root. */
export function parentOf(node: Node): Element | null {
  return node.parentNode instanceof ShadowRoot ? node.parentNode.host : node.parentElement;
}

export function isEditor(element: Element): boolean {
  return element.matches(EDITORS);
}

/** Whether nothing in it is read. */
export function isSkipped(element: Element): boolean {
  return ours.has(element) || isEditor(element) || element.matches(FURNITURE) || isByline(element);
}

export function isOffLimits(element: Element): boolean {
  for (let at: Element | null = element; at; at = parentOf(at)) if (isSkipped(at)) return true;
  return document.designMode === "on";
}

export function isLink(element: Element): boolean {
  return element.matches(LINKS);
}

export function isBlock(element: Element): boolean {
  if (element.shadowRoot) return true;
  if (element.localName !== "span" && !element.localName.includes("-")) {
    return !INLINE.has(element.localName);
  }
  return !/^(inline|contents)/.test(getComputedStyle(element).display);
}

/** A paragraph as a site's formatter writes it, which may be one of several in a post. */
export function isProse(element: Element): boolean {
  return PROSE.has(element.localName) && !element.getAttribute("class") && !element.id;
}

/** Whether its paragraphs are separate posts. */
export function isList(element: Element): boolean {
  return (
    element.matches(LISTS) ||
    LIST_NAME.test(namesOf(element)) ||
    /auto|scroll/.test(getComputedStyle(element).overflowY)
  );
}

/** The page's own text, under its title. */
export function isDocument(element: Element): boolean {
  return element.querySelector(":scope > h1") !== null && !hasTwin(element);
}

/** Whether it, or a wrapper of it, is named like a post or is one of several alike. */
export function isInPost(element: Element): boolean {
  let at: Element | null = element;
  for (let level = 0; at && at !== document.body && level <= MAX_WRAPPERS; level++) {
    if (at.matches(POSTS) || POST_NAME.test(namesOf(at)) || hasTwin(at)) return true;
    at = parentOf(at);
  }
  return false;
}

export function areAlike(a: Element, b: Element): boolean {
  if (a.localName !== b.localName) return false;
  const classes = Array.from(a.classList);
  return classes.length ? classes.some((name) => b.classList.contains(name)) : !b.classList.length;
}

/** Looks past the nearest siblings, since some lists have spacers. */
function hasTwin(element: Element): boolean {
  for (const side of ["previousElementSibling", "nextElementSibling"] as const) {
    let other = element[side];
    for (let step = 0; other && step < 3; step++, other = other[side]) {
      if (areAlike(element, other)) return true;
    }
  }
  return false;
}

/** A name or a date. The other tests keep a whole post of class `by-author` from passing for one. */
function isByline(element: Element): boolean {
  return (
    BYLINE_NAME.test(namesOf(element)) &&
    !element.shadowRoot &&
    !element.querySelector(`p, div, ${EDITORS}`) &&
    element.textContent.trim().length <= MAX_BYLINE_CHARACTERS
  );
}

function namesOf(element: Element): string {
  const named = ["class", "id", "data-testid"].map((name) => element.getAttribute(name) ?? "");
  return `${element.localName} ${named.join(" ")}`;
}

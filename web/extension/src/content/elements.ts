/** What an element is, as far as its tag and role tell. */

/** Whatever the user types in. The classes are those of code editors, which show plain elements. */
const EDITORS = `input, textarea, select, [contenteditable]:not([contenteditable=false i]),
  [role=textbox], [role=searchbox], [role=combobox],
  .monaco-editor, .ace_editor, .CodeMirror, .cm-editor`;
const UNREAD = `head, script, style, noscript, template, svg, math, canvas, iframe, object, video,
  audio, nav, [role=navigation], [role=banner], [role=contentinfo], [role=menu],
  [role=menubar], [role=tablist], [role=tooltip]`;

const tags = (list: string) => new Set(list.split(/\s+/));

/** A site's style sheet often makes a block of a `span` or a custom element, and seldom of these. */
export const INLINE_TAGS = tags(`a abbr b bdi bdo big br cite code data del dfn em font i img ins
  kbd mark q rp rt ruby s samp slot small strike strong sub sup time tt u var wbr`);
/** The text of these elements is never part of a post, though it may name the author. */
export const SILENT_TAGS = tags("button label time");
export const HEADING_TAGS = tags("h1 h2 h3 h4 h5 h6");
/** The blocks that a site's formatter writes. */
export const PROSE_TAGS = tags("p blockquote pre ul ol h1 h2 h3 h4 h5 h6");

/** The elements that the extension has added. */
export const ours = new WeakSet<Node>();

/** The parent element, or the host of a shadow root's child. */
export function parentOf(node: Node): Element | null {
  return node.parentNode instanceof ShadowRoot ? node.parentNode.host : node.parentElement;
}

/** The children in an element's open shadow root, and then its own. */
export function childrenOf(element: Element): ChildNode[] {
  const children = [];
  for (const parent of [element.shadowRoot, element]) {
    for (let node = parent?.firstChild; node; node = node.nextSibling) children.push(node);
  }
  return children;
}

export function isEditor(element: Element): boolean {
  return element.matches(EDITORS);
}

/** Whether nothing in the element is read. */
export function isUnread(element: Element): boolean {
  return ours.has(element) || element.matches(UNREAD) || isEditor(element);
}

export function isInEditor(element: Element): boolean {
  for (let at: Element | null = element; at; at = parentOf(at)) if (isEditor(at)) return true;
  return document.designMode === "on";
}

/** Whether only the style sheet can tell if elements of this tag are blocks. */
export function isNeutralTag(tag: string): boolean {
  return tag === "span" || tag.includes("-");
}

/** Runs the extension's finder in a page, with no extension and no model around it. */

/* global document, getComputedStyle, Node, NodeFilter, window */

import { exampleFrom } from "../../web/extension/src/content/example.ts";
import { Finder } from "../../web/extension/src/content/finder.ts";
import { measureText } from "../../web/extension/src/content/placement.ts";
import { restyle } from "../../web/extension/src/content/restyle.ts";

function textsIn(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  return nodes.filter(({ data }) => /\p{L}/u.test(data));
}

/** Starts a finder that does its work at once, in place of the last one. */
window.probe = (example) => {
  window.finder?.stop();
  const slicer = { add: (job) => Array.from(job) };
  const blocks = new Map();
  window.finder = new Finder(slicer, (block, found) => blocks.set(block, found));
  window.finder.setExample(example);
  window.finder.start(false);
  const nodeOf = ({ parts: [part] }) => part.first ?? part.element;
  const follows = (a, b) =>
    nodeOf(a).compareDocumentPosition(nodeOf(b)) & Node.DOCUMENT_POSITION_PRECEDING;
  window.posts = () => [...blocks.values()].flat().sort((a, b) => (follows(a, b) ? 1 : -1));
};

/** Hides the posts as a cover does. Returns the texts that are then hidden, and those that are not. */
window.hidePosts = () => {
  const parts = window.posts().flatMap(({ parts }) => parts);
  const spared = parts.flatMap((part) => measureText(part).spared);
  const undo = [
    ...parts.map(({ element }) => restyle(element, "hidden")),
    ...spared.map((element) => restyle(element, "spared")),
  ];
  const isHidden = (node) => getComputedStyle(node.parentElement).visibility === "hidden";
  const { true: hidden = [], false: shown = [] } = Object.groupBy(textsIn(document.body), isHidden);
  for (const one of undo) one();
  return { hidden, shown };
};

window.exampleFrom = exampleFrom;

/** Lists a page's pieces of text and its pictures, each with what surrounds it. */

import { Holds } from "./holds.js";
import { Means } from "./names.js";
import { Outline } from "./outline.js";
import { contentOf, type Piece } from "./pieces.js";
import { enter, forked, topOfPage, type Place } from "./place.js";

const NODES_PER_STEP = 50;
/** Among this many siblings or fewer, those with no class are told apart by their position. */
const MAX_POSITIONS = 4;

export interface Candidate {
  piece: Piece;
  place: Place;
  /** The same for pieces that have the same part in different posts. */
  kind: string;
}

export interface Survey {
  candidates: Candidate[];
  pictures: { node: Outline; parent: Outline; place: Place }[];
}

interface Visit {
  node: Outline;
  parent: Outline;
  place: Place;
  /** Its position among siblings that no class tells apart. */
  position: string;
}

export function* survey(root: Outline, findsPictures: boolean): Generator<undefined, Survey> {
  const result: Survey = { candidates: [], pictures: [] };
  const place = topOfPage();
  const stack: (Visit | Candidate)[] = [{ node: root, parent: root, place, position: "" }];
  const addPictures = (node: Outline, parent: Outline, place: Place) => {
    if (node.tag === "img") result.pictures.push({ node, parent, place });
    for (const child of node.children) {
      if (child.holds & Holds.picture && !child.isTrim) addPictures(child, node, place);
    }
  };
  for (let steps = 1, next = stack.pop(); next; steps++, next = stack.pop()) {
    if ("piece" in next) {
      const { piece, place } = next;
      result.candidates.push(next);
      if (findsPictures) for (const member of piece.members) addPictures(member, piece.node, place);
    } else if (next.node.length) {
      for (const inner of (yield* open(next)).reverse()) stack.push(inner);
    } else if (findsPictures) addPictures(next.node, next.parent, next.place);
    if (steps % NODES_PER_STEP === 0) yield;
  }
  return result;
}

/** What lies directly in an element. */
function* open(visit: Visit): Generator<undefined, (Visit | Candidate)[]> {
  const { node } = visit;
  const content = contentOf(node);
  const bylines = [...(node.alternating ?? [])];
  const isSignedBelow = content[0] !== bylines[0] && content.at(-1) === bylines.at(-1);
  let passed = 0;
  let place = visit.place;
  if (content.length > 1) place = forked(place);
  if (node.holds & (Holds.byline | Holds.post)) place = { ...place, stretch: {} };

  const inner: (Visit | Candidate)[] = [];
  for (const [at, one] of content.entries()) {
    if (one === bylines[passed]) passed++;
    const byline = bylines[isSignedBelow ? passed : passed - 1]?.byline;
    if (byline) place = { ...place, byline, forks: 0, isRepeated: true, isArticle: false };
    if (one instanceof Outline) {
      const around = enter(one, node, place);
      const isField =
        !one.classes && place.byline && !around.isListed && content.length <= MAX_POSITIONS;
      inner.push({ node: one, parent: node, place: around, position: isField ? `${at}` : "" });
      if (one.holds & (Holds.byline | Holds.post) || around.unit === one)
        place = { ...place, stretch: {} };
    } else {
      // An element's own text is no further from its byline than the element is.
      const forks = Math.min(place.forks, visit.place.forks);
      inner.push({ piece: one, place: { ...place, forks }, kind: kindOf(visit, place) });
    }
    if (at % NODES_PER_STEP === NODES_PER_STEP - 1) yield;
  }
  return inner;
}

function kindOf({ node, parent, position }: Visit, place: Place): string {
  const zone = `${place.isTrim ? "trim" : ""}${place.isAside ? "aside" : ""}`;
  // A thread's first post often has other wrappers than the replies, around the same body.
  if (node.means & (Means.body | Means.formatted)) return `${zone} ${node.tag} ${node.classes}`;
  const around =
    place.unit === node ? "" : `${parent.tag} ${parent.classes.split(" ", 1).join()} ${position}`;
  return `${zone} ${node.signature} < ${around}`;
}

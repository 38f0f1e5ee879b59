/** Where a cover and its pill go. */

import type { Part } from "./reader.js";

/** What the pill needs beside a post's last word, in pixels. With less it goes below. */
const PILL_WIDTH = 260;
const PILL_HEIGHT = 19;

type Place = Record<"top" | "left" | "right", string>;
type Box = Place & Record<"height" | "width" | "textIndent", string>;

const px = (length: number) => `${length}px`;

export function pillOn({ top, left, textIndent }: Box): Place {
  return { top, left: `calc(${left} + ${textIndent})`, right: "auto" };
}

/** Where the text lies in its element, and where the pill goes when the text is shown. */
export function measureText({ element, first, last, others }: Part): {
  box: Box;
  end: Place;
  isStatic: boolean;
  spared: Element[];
} {
  const [outer, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
  // A cover in an inline element is placed from where the element begins, which may be mid-line.
  const isInline = style.display === "inline";
  const origin = (isInline ? element.getClientRects()[0] : undefined) ?? outer;
  const [top, left] = [origin.top + element.clientTop, origin.left + element.clientLeft];
  const [head = outer, tail = outer] = [linesOf(first).at(0), linesOf(last).at(-1)];
  const clips = style.overflow !== "visible";
  const edge = (clips ? element : (element.parentElement ?? element)).getBoundingClientRect().right;
  const bottom = Math.min(tail.bottom, outer.bottom) - top;
  const fits = edge - tail.right >= PILL_WIDTH && tail.bottom <= outer.bottom + 1;
  const across = isInline
    ? { left: px(outer.left - left), right: "auto", width: px(outer.width) }
    : { left: style.paddingLeft, right: style.paddingRight, width: "auto" };
  const below = isInline ? { left: across.left, right: "auto" } : { left: "auto", right: "0" };
  return {
    box: {
      top: px(head.top - top),
      height: px(bottom - (head.top - top)),
      textIndent: px(origin.left - outer.left),
      ...across,
    },
    end: fits
      ? { top: px(tail.top - top), left: px(tail.right - left + 8), right: "auto" }
      : { top: px(clips ? bottom - PILL_HEIGHT : bottom), ...below },
    isStatic: style.position === "static",
    // Text that is slotted into one of them would take on its visibility.
    spared: others.filter(
      (other) => getComputedStyle(other).visibility === "visible" && !other.querySelector("slot"),
    ),
  };
}

/** Where a picture lies within its cover's host, which is on the page already. */
export function measurePicture(picture: Element, host: Element): Box {
  const [inner, outer] = [picture.getBoundingClientRect(), host.getBoundingClientRect()];
  return {
    top: px(inner.top - outer.top),
    height: px(inner.height),
    left: px(inner.left - outer.left),
    right: px(outer.right - inner.right),
    width: "auto",
    textIndent: px(0),
  };
}

function linesOf(text: Text): DOMRect[] {
  const range = new Range();
  range.selectNodeContents(text);
  return Array.from(range.getClientRects());
}

/** The pictures in a page's posts. */

import { encodePicture, MAX_CAPTION_CHARACTERS } from "../core/picture.js";
import { tidy } from "../core/text.js";
import { isInEditor } from "./elements.js";
import type { Place } from "./place.js";

/** In pixels, as shown and in the file. Anything narrower is taken for an avatar or an icon. */
const MIN_SIDE = 64;

export interface FoundPicture {
  parts: [{ element: HTMLImageElement }];
  /** Its alternative text. */
  text: string;
  address: string;
  /** The author's name as the page shows it, if that is certain. */
  author?: string;
}

/** On a page with no posts of text, any picture in a list is taken for a post. */
export function isPostPicture(place: Place, hasPosts: boolean): boolean {
  if (place.isTrim || place.isAside || place.isArticle) return false;
  return Boolean(place.unit ?? place.example ?? (place.item && (place.byline ?? !hasPosts)));
}

/** Undefined if the picture is too small to be judged. One that has yet to load has no size. */
export function pictureOf(element: Element): FoundPicture | undefined {
  if (!(element instanceof HTMLImageElement) || isInEditor(element)) return undefined;
  const { naturalWidth, naturalHeight } = element;
  // The size in the file comes first, because asking for the size on the page forces a layout.
  if (Math.min(naturalWidth, naturalHeight) < MIN_SIDE) return undefined;
  if (Math.min(element.width, element.height) < MIN_SIDE) return undefined;
  return {
    parts: [{ element }],
    text: tidy(element.alt).slice(0, MAX_CAPTION_CHARACTERS).toWellFormed(),
    address: element.currentSrc,
  };
}

/** As a data URI, or undefined if the picture's host does not let the page read it. */
export async function pixelsOf({ parts, address }: FoundPicture): Promise<string | undefined> {
  const [{ element }] = parts;
  try {
    await element.decode();
    if (element.currentSrc === address) return encodePicture(element);
  } catch {
    // It is from another origin, or the element has gone on to another picture.
  }
  // Most image hosts allow any origin, but the browser checks that only if it is asked to.
  const { referrerPolicy } = element;
  const copy = Object.assign(new Image(), { crossOrigin: "anonymous", referrerPolicy });
  copy.src = address;
  return copy
    .decode()
    .then(() => encodePicture(copy))
    .catch(() => undefined);
}

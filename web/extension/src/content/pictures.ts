/** The pictures in a page's posts. */

import { encodePicture, MAX_CAPTION_CHARACTERS } from "../core/picture.js";
import { tidy } from "../core/text.js";
import * as is from "./elements.js";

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

/** Those of `images` that are judged. One that has yet to load has no size. */
export function picturesAmong(images: readonly HTMLImageElement[]): FoundPicture[] {
  const isLarge = ({ naturalWidth, naturalHeight, width, height }: HTMLImageElement) =>
    Math.min(naturalWidth, naturalHeight, width, height) >= MIN_SIDE;
  return images
    .filter((image) => isLarge(image) && is.isInPost(image))
    .map((element) => ({
      parts: [{ element }],
      text: tidy(element.alt).slice(0, MAX_CAPTION_CHARACTERS).toWellFormed(),
      address: element.currentSrc,
    }));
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

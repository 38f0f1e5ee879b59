/** What is done with a picture before any model sees it. */

/** Qwen3.5 would scale a larger one down to this, and a feed needs no more detail of any model. */
const LONG_SIDE = 448;
/** Qwen3.5 refuses a picture that is 200 times as long as it is wide. */
const MIN_SIDE = 4;

/** Of a picture's alternative text, which the model reads with it. */
export const MAX_CAPTION_CHARACTERS = 300;

/** A loaded picture as a PNG's data URI. Throws if the page may not read its pixels. */
export function encodePicture(picture: HTMLImageElement): string {
  const { naturalWidth, naturalHeight } = picture;
  const scale = Math.min(1, LONG_SIDE / Math.max(naturalWidth, naturalHeight));
  const scaled = (side: number) => Math.max(MIN_SIDE, Math.round(side * scale));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [scaled(naturalWidth), scaled(naturalHeight)];
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("The picture cannot be drawn.");
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

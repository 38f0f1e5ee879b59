/** Separates a request's `images` from its JSON, so that they reach the worker as files or pixels. */

import { errorOf, invalidField, messageOf } from "./errors.js";
import type { Parts, Pixels } from "./protocol.js";
import { kindOf, serialize } from "./serialize.js";
import type { Renamed } from "./surrogates.js";

/** Just over the engine's limit of four 16 MiB files. Checking it here avoids reading a huge file. */
const MAX_FILES_BYTES = 65 << 20;
/** The engine's limit for one image. Checking it here avoids copying a huge canvas. */
const MAX_PIXELS = 4096 * 4096;

/** A request's JSON, and the images that the JSON refers to by part name. */
export interface Form {
  body: string;
  images: Map<string, Blob | Pixels>;
  renamed?: Renamed;
}

/** Splits a request. Pixels are copied synchronously, so the caller may draw its next frame at once. */
export function formOf(request: object | string): Form {
  if (typeof request === "string") return { body: request, images: new Map() };
  const { images } = Object(request) as { images?: unknown };
  if (!Array.isArray(images)) return { ...serialize(request), images: new Map() };

  const copies: Form["images"] = new Map();
  const listed = images.map((image: unknown, at) => {
    if (["String", "Object"].includes(kindOf(image))) return image;
    try {
      copies.set(`${at}`, copyOf(image));
    } catch (cause) {
      refuse(`${at}`, cause);
    }
    return { part: `${at}` };
  });
  return { ...serialize({ ...request, images: listed }), images: copies };
}

export async function readParts(images: Form["images"]): Promise<Parts> {
  const sizes = [...images.values()].map((image) => ("rgba" in image ? 0 : image.size));
  const bytes = sizes.reduce((sum, size) => sum + size, 0);
  if (bytes > MAX_FILES_BYTES) {
    const message = `the images have ${bytes} bytes, which is more than a request may hold`;
    throw errorOf({ code: "request_too_large", message });
  }
  const parts: Parts = new Map();
  for (const [name, image] of images) {
    try {
      parts.set(name, "rgba" in image ? image : new Uint8Array(await image.arrayBuffer()));
    } catch (cause) {
      refuse(name, cause);
    }
  }
  return parts;
}

/** Copies one image. Files are left encoded, because browsers decode them unlike the reference. */
function copyOf(image: unknown): Blob | Pixels {
  const kind = kindOf(image);
  if (kind === "Blob" || kind === "File") return image as Blob;
  if (kind === "ArrayBuffer") return new Blob([image as ArrayBuffer]);
  if (kind === "Uint8Array") return new Blob([new Uint8Array(image as Uint8Array)]);
  if (!["ImageData", "ImageBitmap", "HTMLCanvasElement", "OffscreenCanvas"].includes(kind)) {
    throw new TypeError(`expected a file, base64 or pixels, found ${kind}`);
  }
  const { width, height } = image as ImageData | ImageBitmap;
  if (!width || !height) throw new TypeError("it has no pixels");
  if (width * height > MAX_PIXELS) {
    throw new RangeError(`it has ${width} × ${height} pixels, and 1 to ${MAX_PIXELS} are accepted`);
  }
  // `ImageData` does not pass through a canvas, which would round its translucent pixels.
  const { data, colorSpace } =
    kind === "ImageData" ? (image as ImageData) : drawnInSrgb(image as ImageBitmap);
  if (colorSpace === "display-p3" || data.byteLength !== 4 * width * height) {
    throw new TypeError("expected ImageData in 8-bit sRGB");
  }
  return { width, height, rgba: new Uint8Array(data) };
}

function drawnInSrgb(image: ImageBitmap): ImageData {
  const { width, height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error("there is no canvas to read its pixels with");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height);
}

function refuse(index: string, cause: unknown): never {
  throw invalidField(["images", index], messageOf(cause), { cause });
}

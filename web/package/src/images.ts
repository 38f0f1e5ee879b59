/** From the `images` of a request to the files that travel beside its JSON. */

import { errorOf, invalidField, messageOf } from "./errors.js";
import { encodePng } from "./png.js";
import type { Parts } from "./protocol.js";
import { kindOf, serialize } from "./serialize.js";
import type { Renamed } from "./surrogates.js";

/** More than the engine takes in one request. It keeps a huge file from being read at all. */
const MAX_PARTS_BYTES = 65 << 20;

/** A request as its JSON, and the files that this names. */
export interface Form {
  body: string;
  files: Map<string, Blob>;
  renamed?: Renamed;
}

/** Everything is copied before the first wait, so the caller may draw its next frame at once. */
export async function formOf(request: object | string): Promise<Form> {
  if (typeof request === "string") return { body: request, files: new Map() };
  const { images } = Object(request) as { images?: unknown };
  if (!Array.isArray(images)) return { ...serialize(request), files: new Map() };

  const isFile = (image: unknown) => !["String", "Object"].includes(kindOf(image));
  const listed = images.map((image: unknown, at) => (isFile(image) ? { part: `${at}` } : image));
  const json = serialize({ ...request, images: listed });
  const named = [...images.entries()].flatMap(([at, image]: [number, unknown]) =>
    isFile(image) ? [fileOf(image).then((file) => [`${at}`, file] as const, refuse(`${at}`))] : [],
  );
  return { ...json, files: new Map(await Promise.all(named)) };
}

export async function readParts(files: Form["files"]): Promise<Parts> {
  const bytes = [...files.values()].reduce((sum, { size }) => sum + size, 0);
  if (bytes > MAX_PARTS_BYTES) {
    const message = `the images have ${bytes} bytes, which is more than a request may hold`;
    throw errorOf({ code: "request_too_large", message });
  }
  const parts: Parts = new Map();
  for (const [name, file] of files) {
    parts.set(name, new Uint8Array(await file.arrayBuffer().catch(refuse(name))));
  }
  return parts;
}

/** A file stays as it is, since a browser would not decode it as the reference does. */
async function fileOf(image: unknown): Promise<Blob> {
  const kind = kindOf(image);
  if (kind === "Blob" || kind === "File") return image as Blob;
  if (kind === "ArrayBuffer") return new Blob([image as ArrayBuffer]);
  if (kind === "Uint8Array") return new Blob([new Uint8Array(image as Uint8Array)]);
  if (kind === "ImageData") return encodePng(image as ImageData);
  if (!["ImageBitmap", "HTMLCanvasElement", "OffscreenCanvas"].includes(kind)) {
    throw new TypeError(`expected a file, base64 or pixels, found ${kind}`);
  }
  const { width, height } = image as ImageBitmap;
  if (!width || !height) throw new TypeError("it has no pixels");
  // A copy, which is in sRGB whatever the original's colour space.
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.drawImage(image as ImageBitmap, 0, 0);
  return canvas.convertToBlob({ type: "image/png" });
}

function refuse(index: string): (cause: unknown) => never {
  return (cause) => {
    throw invalidField(["images", index], messageOf(cause), { cause });
  };
}

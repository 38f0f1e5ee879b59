/** `ImageData` as a PNG. A canvas would round its translucent pixels, and Node has none. */

const SIGNATURE = [0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a];
/** Eight bits, RGBA, and the standard compression and filters, not interlaced. */
const FORMAT = [8, 6, 0, 0, 0];

export async function encodePng({ width, height, data, colorSpace }: ImageData): Promise<Blob> {
  const stride = 4 * width;
  if (colorSpace === "display-p3" || data.byteLength !== stride * height) {
    throw new TypeError("expected ImageData in 8-bit sRGB");
  }
  // Each row begins with its filter, and 0 is none.
  const rows = new Uint8Array((1 + stride) * height);
  for (let row = 0; row < height; row++) {
    rows.set(data.subarray(row * stride, (row + 1) * stride), row * (1 + stride) + 1);
  }
  const deflated = new Blob([rows]).stream().pipeThrough(new CompressionStream("deflate"));
  return new Blob([
    Uint8Array.from(SIGNATURE),
    chunk("IHDR", [...bigEndian(width), ...bigEndian(height), ...FORMAT]),
    chunk("IDAT", new Uint8Array(await new Response(deflated).arrayBuffer())),
    chunk("IEND", []),
  ]);
}

function chunk(type: string, data: ArrayLike<number>): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(12 + data.length);
  bytes.set([...bigEndian(data.length), ...new TextEncoder().encode(type)]);
  bytes.set(data, 8);
  bytes.set(bigEndian(crc32(bytes.subarray(4, -4))), 8 + data.length);
  return bytes;
}

function bigEndian(value: number): number[] {
  return [24, 16, 8, 0].map((shift) => (value >>> shift) & 0xff);
}

function crc32(bytes: Uint8Array): number {
  const table = Int32Array.from({ length: 256 }, (_, crc) => {
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (-(crc & 1) & 0xedb88320);
    return crc;
  });
  let crc = ~0;
  for (const byte of bytes) crc = (crc >>> 8) ^ (table[(crc ^ byte) & 0xff] ?? 0);
  return ~crc;
}

/** Reads a 16-bit PNG that uses fewer of its bits, which a browser would show as nearly black. */

const SIGNATURE = 0x89504e47;
const CHANNELS = [1, 0, 3, 0, 2, 0, 4]; // By colour type.
// Each pass of an interlaced file has its first column and row, and its steps across and down.
const ADAM7 = [
  [0, 0, 8, 8],
  [4, 0, 8, 8],
  [0, 4, 4, 8],
  [2, 0, 4, 4],
  [0, 2, 2, 4],
  [1, 0, 2, 2],
  [0, 1, 1, 2],
];

/**
 * Returns the picture at the first of `bitDepths` that holds its brightest value, as training
 * reads it. Returns null for a file that the browser reads rightly by itself.
 */
export async function deepPng(file, bitDepths) {
  const header = new DataView(await file.slice(0, 29).arrayBuffer());
  if (header.getUint32(0) !== SIGNATURE || header.getUint8(24) !== 16) return null;
  const [width, height] = [header.getUint32(16), header.getUint32(20)];
  const channels = CHANNELS[header.getUint8(25)];
  const colours = channels < 3 ? 1 : 3;
  const chunks = chunksOf(await file.arrayBuffer());
  const packed = new Blob(chunks.filter(({ kind }) => kind === "IDAT").map(({ data }) => data));
  const unpacked = new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")));
  const raw = new Uint8Array(await unpacked.arrayBuffer());
  const passes = header.getUint8(28) ? ADAM7 : [[0, 0, 1, 1]];
  const samples = samplesOf(raw, width, height, channels, passes);

  const brightest = samples.reduce(
    (most, sample, at) => (at % channels < colours ? Math.max(most, sample) : most),
    0,
  );
  const bits = bitDepths.find((each) => brightest < 2 ** each) ?? bitDepths.at(-1);
  if (bits === 16) return null;
  if (chunks.some(({ kind }) => kind === "eXIf")) throw new Error("It may not be upright.");
  const rgba = new Uint8ClampedArray(4 * width * height);
  for (let to = 0, at = 0; to < rgba.length; to += 4, at += channels) {
    for (let n = 0; n < 3; n++) rgba[to + n] = samples[at + (n % colours)] >> (bits - 8);
    rgba[to + 3] = channels > colours ? samples[at + colours] >> 8 : 255;
  }
  return new ImageData(rgba, width, height);
}

function chunksOf(buffer) {
  const view = new DataView(buffer);
  const chunks = [];
  for (let at = 8; chunks.at(-1)?.kind !== "IEND"; at += 12 + view.getUint32(at)) {
    const kind = String.fromCharCode(...new Uint8Array(buffer, at + 4, 4));
    chunks.push({ kind, data: new Uint8Array(buffer, at + 8, view.getUint32(at)) });
  }
  return chunks;
}

/** Undoes each row's filter, and puts the rows of all passes in their places. */
function samplesOf(raw, width, height, channels, passes) {
  const samples = new Uint16Array(width * height * channels);
  const step = 2 * channels;
  let at = 0;
  for (const [left, top, across, down] of passes.filter(([left]) => left < width)) {
    const length = Math.ceil((width - left) / across) * step;
    let above = new Uint8Array(length);
    for (let y = top; y < height; y += down) {
      const [filter, row] = [raw[at], raw.subarray(at + 1, at + 1 + length)];
      if (row.length < length) throw new Error("It is cut short.");
      for (let n = 0; n < length; n++) {
        row[n] += predicted(filter, row[n - step] ?? 0, above[n], above[n - step] ?? 0);
      }
      for (let n = 0; n < length / 2; n++) {
        const x = left + Math.floor(n / channels) * across;
        samples[(y * width + x) * channels + (n % channels)] = (row[2 * n] << 8) | row[2 * n + 1];
      }
      above = row;
      at += 1 + length;
    }
  }
  return samples;
}

function predicted(filter, left, up, corner) {
  if (filter < 4) return [0, left, up, (left + up) >> 1][filter];
  const gap = (neighbour) => Math.abs(left + up - corner - neighbour);
  return [left, up, corner].reduce((best, each) => (gap(each) < gap(best) ? each : best));
}

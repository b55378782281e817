/**
 * Crops and resizes a picture as training does. A canvas would give other pixels, so this follows
 * Pillow's arithmetic to the bit.
 */

import { groundOf, over } from "./ground.js";

const FRACTION_BITS = 22;
const HALF = 1 << (FRACTION_BITS - 1);
const BAND_PIXELS = 1 << 20; // Read at once. Safari on iOS refuses a canvas of over 16 times this.

/**
 * An upright picture, of which any rectangle can be read as RGBA bytes.
 * @typedef {object} Picture
 * @property {number} width
 * @property {number} height
 * @property {(left: number, top: number, width: number, height: number) => Uint8ClampedArray} read
 */

/**
 * Returns the RGB bytes of the picture's kept part, resized with an antialiased bilinear filter.
 * @param {Picture} picture
 * @param {number[]} size The height and the width.
 * @param {number} maxCrop
 */
export function fit(picture, [height, width], maxCrop, ground = groundOf(picture)) {
  const kept = keptPart(picture, [height, width], maxCrop);
  const columns = filters(picture.width, kept.width, width);
  const rows = filters(picture.height, kept.height, height);
  const [left, right] = [columns[0].start, columns[width - 1].end];
  const [top, bottom] = [rows[0].start, rows[height - 1].end];

  const line = 3 * width;
  const narrowed = new Uint8ClampedArray((bottom - top) * line);
  const band = Math.ceil(BAND_PIXELS / (right - left));
  for (let y = top; y < bottom; y += band) {
    const rgba = picture.read(left, y, right - left, Math.min(band, bottom - y));
    flatten(rgba, ground);
    mixAcross(rgba, columns, narrowed.subarray((y - top) * line));
  }
  return mixDown(narrowed, rows, line);
}

/**
 * Returns the size of the largest part of the picture that has the given shape, or of the whole
 * picture if that would drop a larger share than `maxCrop`.
 */
export function keptPart(picture, [height, width], maxCrop) {
  const [wanted, own] = [width / height, picture.width / picture.height];
  if (1 - Math.min(own / wanted, wanted / own) > maxCrop) return picture;
  return {
    width: own > wanted ? wanted * picture.height : picture.width,
    height: own < wanted ? picture.width / wanted : picture.height,
  };
}

/** Returns, for each new pixel, the fixed-point weights of the old ones that make it. */
function filters(length, kept, newLength) {
  const margin = (length - kept) / 2;
  const from = Math.fround(margin); // Pillow holds the crop in single precision.
  const step = Math.fround(Math.fround(margin + kept) - from) / newLength;
  const reach = Math.max(step, 1);
  return Array.from({ length: newLength }, (_, place) => {
    const middle = from + (place + 0.5) * step;
    const start = Math.max(Math.trunc(middle - reach + 0.5), 0);
    const end = Math.min(Math.trunc(middle + reach + 0.5), length);
    const shares = Array.from({ length: end - start }, (_, n) =>
      Math.max(1 - Math.abs((start + n - middle + 0.5) * (1 / reach)), 0),
    );
    const total = shares.reduce((sum, share) => sum + share, 0);
    const weights = Int32Array.from(shares, (share) => 0.5 + (share / total) * 2 ** FRACTION_BITS);
    return { start, end, weights };
  });
}

function flatten(rgba, ground) {
  for (let at = 0; at < rgba.length; at += 4) {
    const alpha = rgba[at + 3];
    if (alpha === 255) continue;
    for (let n = at; n < at + 3; n++) rgba[n] = over(ground, rgba[n], alpha);
  }
}

function mixAcross(rgba, columns, narrowed) {
  const left = columns[0].start;
  const line = 4 * (columns.at(-1).end - left);
  let to = 0;
  for (let row = 0; row < rgba.length; row += line) {
    for (const { start, weights } of columns) {
      let red = HALF;
      let green = HALF;
      let blue = HALF;
      for (let n = 0, at = row + 4 * (start - left); n < weights.length; n++, at += 4) {
        const weight = weights[n];
        red += weight * rgba[at];
        green += weight * rgba[at + 1];
        blue += weight * rgba[at + 2];
      }
      narrowed[to++] = red >> FRACTION_BITS;
      narrowed[to++] = green >> FRACTION_BITS;
      narrowed[to++] = blue >> FRACTION_BITS;
    }
  }
}

function mixDown(narrowed, rows, line) {
  const fitted = new Uint8ClampedArray(rows.length * line);
  let to = 0;
  for (const { start, weights } of rows) {
    for (let x = 0; x < line; x++) {
      let sum = HALF;
      for (
        let n = 0, at = (start - rows[0].start) * line + x;
        n < weights.length;
        n++, at += line
      ) {
        sum += weights[n] * narrowed[at];
      }
      fitted[to++] = sum >> FRACTION_BITS;
    }
  }
  return new Uint8Array(fitted.buffer);
}

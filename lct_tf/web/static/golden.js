/** Checks a model against its `.golden.json`: pictures, and the inputs and answers of its export. */

import { answerOf } from "./classifier.js";
import { fit } from "./fitting.js";

/** Returns a sentence for each case in which this device gets other pixels or other answers. */
export async function goldenProblems(interpreter, cases, size, maxCrop) {
  const problems = [];
  for (const [index, each] of cases.entries()) {
    const problem = await problemOf(interpreter, each, size, maxCrop);
    if (problem) problems.push(`Case ${index + 1} ${problem}.`);
  }
  return problems;
}

async function problemOf(interpreter, each, size, maxCrop) {
  const [expected, pixels] = [bytesOf(each.input), fit(pictureOf(each), size, maxCrop)];
  if (pixels.length !== expected.length || pixels.some((level, at) => level !== expected[at])) {
    return "has other pixels";
  }
  const { probabilities } = await answerOf(interpreter, pixels);
  if (probabilities.length !== each.probabilities.length) return "is for another model";
  const gap = Math.max(...probabilities.map((got, at) => Math.abs(got - each.probabilities[at])));
  if (gap <= each.tolerance) return null;
  return `is off by ${gap.toFixed(4)}, where ${each.tolerance} is allowed`;
}

/** Turns a case's stored RGB bytes upright, by its EXIF orientation. */
function pictureOf({ picture, width, height, orientation }) {
  const stored = bytesOf(picture);
  const isTransposed = orientation >= 5;
  const runsLeftwards = [2, 3, 7, 8].includes(orientation);
  const runsUpwards = [3, 4, 6, 7].includes(orientation);

  function pixelAt(x, y) {
    const [column, row] = isTransposed ? [y, x] : [x, y];
    const line = runsUpwards ? height - 1 - row : row;
    const at = 3 * (line * width + (runsLeftwards ? width - 1 - column : column));
    return stored.subarray(at, at + 3);
  }

  return {
    width: isTransposed ? height : width,
    height: isTransposed ? width : height,
    read(left, top, columns, rows) {
      const rgba = new Uint8ClampedArray(4 * columns * rows).fill(255);
      for (let n = 0; n < columns * rows; n++) {
        rgba.set(pixelAt(left + (n % columns), top + Math.floor(n / columns)), 4 * n);
      }
      return rgba;
    },
  };
}

function bytesOf(hex) {
  return Uint8Array.from(hex.match(/../g), (pair) => Number.parseInt(pair, 16));
}

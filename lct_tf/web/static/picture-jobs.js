/** Turns an image file into a model's input and a thumbnail. It runs in a worker. */

import { deepPng } from "./deep-png.js";
import { fit, keptPart } from "./fitting.js";
import { groundOf } from "./ground.js";

/** Does nothing more than to have this module fetched while the coordinator is there. */
export function load() {}

/** Returns the `pixels` and the JPEG `thumbnail` of a file, or null if it is no readable image. */
export async function prepare({ file, size, preparation, thumbnailSide }) {
  const { max_crop: maxCrop, bit_depths: bitDepths } = preparation;
  const bitmap = await decode(file, bitDepths).catch(() => null);
  if (!bitmap) return null;
  try {
    const picture = pictureOf(bitmap);
    const ground = groundOf(picture);
    const pixels = fit(picture, size, maxCrop, ground);
    const kept = keptPart(picture, size, maxCrop);
    return { pixels, thumbnail: await thumbnailOf(bitmap, kept, size, thumbnailSide, ground) };
  } finally {
    bitmap.close();
  }
}

/** The browser turns the picture upright and brings it to sRGB. */
async function decode(file, bitDepths) {
  return createImageBitmap((await deepPng(file, bitDepths)) ?? file);
}

function pictureOf(bitmap) {
  const canvas = new OffscreenCanvas(1, 1);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  return {
    width: bitmap.width,
    height: bitmap.height,
    read(left, top, width, height) {
      Object.assign(canvas, { width, height }); // This also clears it.
      context.imageSmoothingEnabled = false;
      context.drawImage(bitmap, -left, -top);
      return context.getImageData(0, 0, width, height).data;
    },
  };
}

/** The thumbnail has the model's crop and shape, so that a person sees what the model will. */
async function thumbnailOf(bitmap, kept, size, side, ground) {
  const [height, width] = size.map((length) => Math.ceil((length * side) / Math.max(...size)));
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = `rgb(${ground} ${ground} ${ground})`;
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "medium";
  context.translate(width / 2, height / 2);
  context.scale(width / kept.width, height / kept.height);
  context.drawImage(bitmap, -bitmap.width / 2, -bitmap.height / 2);
  // Bytes, since Safari cannot store a Blob in a private tab.
  return (await canvas.convertToBlob({ type: "image/jpeg", quality: 0.8 })).arrayBuffer();
}

/** The stored photographs that fit a run: those of one of its classes, prepared at its size. */

import { sha256 } from "./hashes.js";
import * as storage from "./storage.js";
import { pictureWorker } from "./workers.js";

const THUMBNAIL_SIDE = 320;

export class Album {
  #run;
  #byClass;

  static async open(run) {
    return new Album(run, await storage.listPhotographs());
  }

  constructor(run, stored) {
    this.#run = run;
    this.#byClass = new Map(run.classes.map((label) => [label, []]));
    for (const photograph of stored) {
      if (String(photograph.size) !== String(run.image_size)) continue;
      this.#byClass.get(photograph.label)?.push(photograph);
    }
    /** How many were added for another run. They are kept, since that run may be resumed. */
    this.misfits = stored.length - this.rows.length;
  }

  /** All the photographs, by class and then in the order in which they were added. */
  get rows() {
    return [...this.#byClass.values()].flat();
  }

  get classCounts() {
    return [...this.#byClass.values()].map((photographs) => photographs.length);
  }

  of(label) {
    return this.#byClass.get(label);
  }

  /** Adds a file under a class. Returns null, or a phrase that says why it was left out. */
  async add(label, file, signal) {
    const { image_size: size, preparation, most_images: most } = this.#run;
    if (this.rows.length >= most) return `is over the limit of ${most.toLocaleString("en")}`;
    const input = { file, size, preparation, thumbnailSide: THUMBNAIL_SIDE };
    const prepared = await pictureWorker.call("prepare", input);
    if (!prepared) return "is not a picture that this browser can read";
    const digest = await sha256(prepared.pixels);
    const twin = this.rows.find((photograph) => photograph.digest === digest);
    if (twin) return `is already under “${twin.label}”`;

    signal.throwIfAborted();
    const photograph = { label, size, digest, thumbnail: prepared.thumbnail };
    const id = await storage.addPhotograph(photograph, prepared.pixels);
    this.of(label).push({ ...photograph, id });
    return null;
  }

  async remove({ id, label }) {
    await storage.removePhotograph(id);
    const others = this.of(label).filter((photograph) => photograph.id !== id);
    this.#byClass.set(label, others);
  }
}

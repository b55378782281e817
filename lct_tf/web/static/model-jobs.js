/** What the page may ask of the worker that runs models. */

import { answerOf, latencyOf } from "./classifier.js";
import { goldenProblems } from "./golden.js";
import { Interpreter, loadLiteRt } from "./interpreter.js";
import { TaskRunner } from "./tasks.js";

const runner = new TaskRunner();
let finished = null;

export async function load() {
  await loadLiteRt();
}

export function lacking({ task }) {
  return runner.lacking(task);
}

export function runTask({ task, files, photographs }, onProgress) {
  return runner.run(task, files, photographs, onProgress);
}

/** Frees all that tasks have left. */
export function endTasks() {
  runner.close();
}

export async function checkGolden({ model, cases, size, maxCrop }) {
  return goldenProblems(await interpreterOf(model), cases, size, maxCrop);
}

export async function classify({ model, pixels }) {
  const interpreter = await interpreterOf(model);
  const answer = await answerOf(interpreter, pixels);
  return { ...answer, milliseconds: await latencyOf(interpreter, pixels) };
}

async function interpreterOf({ hash, bytes }) {
  if (finished?.hash !== hash) {
    finished?.interpreter.close();
    finished = { hash, interpreter: await Interpreter.open(bytes) };
  }
  return finished.interpreter;
}

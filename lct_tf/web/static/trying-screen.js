/** The screen on which a person tries a finished model on her photographs. */

import { copyOf, offerSources, setItems, setPicture, setText, showText } from "./dom.js";
import { showMessage, showScreen } from "./frame.js";
import { persistently } from "./participation.js";
import { parse } from "./protocol.js";
import { count, duration, fileSize, percent } from "./words.js";
import { modelWorker, pictureWorker } from "./workers.js";

const SHOWN_LABELS = 5;
const NAMED_CLASSES = 12;
const PICTURE_SIDE = 720;

/** Fetches the model and shows the screen, which then needs the coordinator no more. */
export async function showTrying(coordinator, run, signal) {
  showMessage("Fetching the model…", "It will run on this device.");
  // The model comes last, since the coordinator exits once every phone has it.
  await persistently(coordinator, signal, () => pictureWorker.load());
  const { cases } = parse(await coordinator.file(run.model.golden, signal));
  const bytes = await coordinator.file(run.model.file, signal);
  const model = { hash: run.model.file, bytes };
  const check = { model, cases, size: run.image_size, maxCrop: run.preparation.max_crop };
  const problems = await modelWorker.call("checkGolden", check);
  signal.throwIfAborted();

  const parts = showScreen("trying");
  showText(parts.outcome, outcomeOf(run));
  parts.keeping.hidden = !run.phone;
  showGolden(parts, cases.length, problems);
  const url = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  parts.download.href = url;
  setText(parts.download, `Download the model (${fileSize(bytes.length)})`);
  setText(parts.about, knowledgeOf(run));

  let queue = Promise.resolve();
  offerSources(parts, ([file]) => {
    parts.result.setAttribute("aria-busy", "true");
    queue = queue.then(async () => {
      const problem = await classify(parts, run, model, file).catch(
        (error) => `The photograph could not be classified (${error.message}).`,
      );
      showText(parts.problem, problem);
      parts.result.hidden = Boolean(problem);
      parts.result.setAttribute("aria-busy", "false");
      if (!problem) parts.result.scrollIntoView({ block: "nearest" });
    });
  });
}

function outcomeOf({ phone }) {
  if (!phone) return null;
  const thanks = `The run has finished. ${phone.name} took part in ${count(phone.rounds, "round")}.`;
  if (phone.accuracy == null) return thanks;
  const tested = count(phone.test_images, "test photograph");
  return `${thanks} The model is right on ${percent(phone.accuracy)} of your ${tested}.`;
}

function knowledgeOf({ classes, model }) {
  const known = classes.filter((name) => !model.untrained_classes.includes(name));
  const rest = known.length - NAMED_CLASSES;
  const names = rest > 1 ? [...known.slice(0, NAMED_CLASSES), `${rest} more`] : known;
  return `The model knows ${new Intl.ListFormat("en-GB").format(names)}.`;
}

function showGolden(parts, cases, problems) {
  parts.golden.classList.add(problems.length ? "bad" : "good");
  parts.golden.textContent = problems.length
    ? `The golden answers do not match in ${problems.length} of ${count(cases, "case")}.`
    : `All ${cases} golden answers match.`;
  setItems(parts.goldenProblems, problems);
}

function doubtOf({ isDoubtful, isUnfamiliar }) {
  if (isUnfamiliar) return "Unsure: this picture is unlike those that the model learned from.";
  return isDoubtful ? "Unsure: this answer is not likely enough." : null;
}

/** Shows the answer for a file. Returns null, or a sentence that says why there is none. */
async function classify(parts, run, model, file) {
  const { image_size: size, preparation } = run;
  const input = { file, size, preparation, thumbnailSide: PICTURE_SIDE };
  const prepared = await pictureWorker.call("prepare", input);
  if (!prepared) return `${file.name} is not a picture that this browser can read.`;
  const { pixels, thumbnail } = prepared;
  const answer = await modelWorker.call("classify", { model, pixels });
  const { probabilities, decision, milliseconds } = answer;

  const rows = run.classes
    .map((label, index) => ({ label, confidence: probabilities[index], rank: decision[index] }))
    .sort((one, other) => other.rank - one.rank)
    .slice(0, SHOWN_LABELS)
    .map(({ label, confidence }) => {
      const row = copyOf("label");
      row.name.textContent = label;
      row.confidence.textContent = percent(confidence, 1);
      row.bar.value = confidence;
      return row.root;
    });
  parts.labels.replaceChildren(...rows);
  showText(parts.unsure, doubtOf(answer));
  parts.threshold.hidden =
    probabilities[decision.indexOf(Math.max(...decision))] >= Math.max(...probabilities);
  setPicture(parts.picture, thumbnail);
  await parts.picture.decode();
  setText(parts.latency, `The model took ${duration(milliseconds)} on this device.`);
  return null;
}

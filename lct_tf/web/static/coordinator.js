/** The coordinator's page: it shows the run's state each second, and passes on three commands. */

import { drawChart } from "./chart.js";
import { partsOf, setText, showText } from "./dom.js";
import { isClosed } from "./protocol.js";
import { ask } from "./question.js";
import { ClassTotals, isMember, PhoneTable, sum } from "./roster.js";
import { pause } from "./waiting.js";
import { fileSize, percent, stage } from "./words.js";

const TIMEOUT_MILLISECONDS = 10000;
const REFUSAL_MILLISECONDS = 8000;
const UNREACHED = "The coordinator cannot be reached.";
const STATES = ["ready", "working", "away", "left", "revoked"];

const page = partsOf(document.body);
const table = new PhoneTable(page.phones, revoke);
const totals = new ClassTotals(page.classes);
let latest = null;
let charted = null;
let lastAsked = 0;
let refusalTimer;

async function request(method, route) {
  const options = { method, signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) };
  const response = await fetch(route, { ...options, cache: "no-store" }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && (body || method === "POST")) return body;
  throw new Error(body?.message ?? UNREACHED);
}

/** Shows the newest state, or the last one if the coordinator is gone. Returns whether it answered. */
async function refresh() {
  const asked = ++lastAsked;
  let trouble = null;
  const state = await request("GET", "state").catch((error) => {
    trouble = `${error.message} This page keeps trying.`;
  });
  if (asked === lastAsked) {
    latest = state ?? latest;
    // The coordinator exits soon after the run, which is no trouble.
    showText(page.trouble, latest?.state === "finished" ? null : trouble);
    if (latest) show(latest, !trouble);
  }
  return !trouble;
}

function show(run, isReached) {
  page.main.hidden = false;
  setText(page.title, run.title);
  document.title = `${stage(run)} · ${run.title}`;
  showStage(run, isReached);
  showFigures(run);
  showInvitation(run, isReached);
  showPhones(run, isReached);
  totals.show(run);
  showChart();
}

function showStage(run, isReached) {
  const isGathering = run.state === "gathering";
  setText(page.stage, stage(run));
  showText(page.hint, isGathering && (run.obstacle ?? "Phones can still join after the start."));
  page.start.hidden = !isGathering;
  page.start.disabled = !isReached || Boolean(run.obstacle);
  page.rounds.hidden = run.state !== "training";
  page.rounds.value = run.rounds ? run.round / run.rounds : 0;
  showText(page.notice, run.notice);
}

function showFigures({ phones, history, result }) {
  const present = phones.filter(({ state }) => state === "ready" || state === "working");
  const photographs = sum(phones.filter(isMember).map((phone) => sum(phone.class_counts)));
  const tested = history.findLast((each) => each.test_accuracy != null);
  setText(page.present, present.length);
  setText(page.photographs, photographs.toLocaleString("en"));
  setText(page.accuracy, percent(tested?.test_accuracy, 1));
  page.result.hidden = !result;
  page.accuracy.parentElement.hidden = Boolean(result); // The shipped file's then stands alone.
  if (!result) return;
  setText(page.int8Accuracy, percent(result.int8_accuracy, 1));
  setText(page.int8Bytes, fileSize(result.int8_bytes));
  setText(page.folder, result.folder);
}

function showInvitation(run, isReached) {
  page.invitation.hidden = isClosed(run);
  page.local.hidden = !run.is_local;
  page.renew.disabled = !isReached;
  const isBroken = page.code.complete && page.code.naturalWidth === 0;
  if (page.link.textContent === run.link && !(isBroken && isReached)) return;
  page.link.textContent = run.link;
  page.link.href = run.link;
  page.code.src = `code.svg?${Date.now()}`; // An image keeps its picture while its address stays.
}

function showPhones(run, isReached) {
  const census = STATES.flatMap((state) => {
    const number = run.phones.filter((phone) => phone.state === state).length;
    return number ? `${number} ${state}.` : [];
  });
  if (!isClosed(run)) census.push(`Up to ${run.max_phones} can join.`);
  setText(page.census, census.join(" "));
  page.nobody.hidden = run.phones.length > 0;
  page.table.hidden = run.phones.length === 0;
  table.show(run, isReached && run.state !== "finished");
}

function showChart() {
  page.history.hidden = !latest?.history.some((each) => each.test_accuracy != null);
  if (page.history.hidden) return;
  // Drawing again would close the caption under the pointer.
  const content = JSON.stringify([latest.history, latest.rounds, page.history.clientWidth]);
  if (content !== charted) drawChart(page.chart, latest.history, latest.rounds);
  charted = content;
}

async function command(route) {
  clearTimeout(refusalTimer);
  showText(page.refusal, null);
  try {
    await request("POST", route);
  } catch (error) {
    showText(page.refusal, error.message);
    refusalTimer = setTimeout(() => showText(page.refusal, null), REFUSAL_MILLISECONDS);
  }
  await refresh();
}

async function revoke({ number, name }) {
  const text =
    "It can send nothing more. What it has taught the model stays. " +
    "To keep its owner from joining anew, also make a new code.";
  if (await ask({ title: `Revoke ${name}?`, text, yes: "Revoke", isDestructive: true })) {
    await command(`revoke/${number}`);
  }
}

page.start.onclick = () => {
  page.start.disabled = true;
  command("start");
};
page.renew.onclick = async () => {
  const text =
    "The old one stops working, also for those who are still adding photographs. Phones that have joined stay.";
  if (await ask({ title: "Make a new code?", text, yes: "New code" })) await command("new-code");
};
page.copy.onclick = async () => {
  try {
    await navigator.clipboard.writeText(latest.link);
    page.copy.textContent = "Copied";
  } catch {
    page.copy.textContent = "Not allowed";
  }
  await pause(2);
  page.copy.textContent = "Copy link";
};
window.addEventListener("resize", showChart);

while ((await refresh()) || latest?.state !== "finished") await pause(1);

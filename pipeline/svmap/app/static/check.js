// Step through the check's points. An answer moves on at once, while it is being saved.

import { $, all, isSaving, request, save, say } from "./server.js";
import { mark } from "./view.js";

let state, points = [], at = null, isStarting = false, isAssessing = false;

export function update(latest) {
  state = latest;
  if (!isSaving() || !points.length) points = state.points;
  if (isStarting && !state.running) {
    isStarting = false;
    if (state.hasMaps) begin();
  }
  if ("results" in document.body.dataset && !state.assessed && !state.running && !isAssessing) results();
  if (at === null && points.length) go(points.findLastIndex((point) => point.answer) + 1, true);
  showAnswer();
}

export function leave() {
  [at, points, isStarting] = [null, [], false];
  delete document.body.dataset.results;
}

export async function begin() {
  if (state.hasMaps) return save(() => request("POST", "check", { scene: state.scene }));
  await request("POST", "run");
  isStarting = true;
}

function go(next, zoom = false) {
  at = Math.max(0, Math.min(next, points.length));
  mark(points[at], zoom || "stay");
  $("#hint").textContent = points[at] ? `Point ${at + 1}. Judge the small square, and zoom as you need.` : "";
  showAnswer();
  if (at === points.length) results();
}

function showAnswer() {
  for (const row of all("#check .row")) row.classList.toggle("primary", row.dataset.do === `choose ${points[at]?.answer}`);
}

export function answer(code) {
  const [point, index, scene] = [points[at], at, state.scene];
  if (!point || "results" in document.body.dataset) return;
  const isNew = !point.answer && code !== null;
  point.answer = code === null ? null : String(code);
  save(() => request("PUT", `check/${point.id}`, { scene }, { code })).catch(() => go(index));
  go(at + 1);
  if (isNew && points.filter((own) => own.answer).length === state.enough) results();
}

export const back = () => at && go(at - 1);

export function more() {
  delete document.body.dataset.results;
  const blank = points.findIndex((point) => !point.answer);
  go(at < points.length ? at : blank < 0 ? at - 1 : blank);
}

export async function results() {
  isAssessing = true;
  say("Scoring the map…");
  try {
    await save(() => {});
    await request("POST", "assessment", { scene: state.scene });
    document.body.dataset.results = "";
    say(null);
  } catch (error) {
    delete document.body.dataset.results;
    throw error;
  } finally {
    isAssessing = false;
  }
}

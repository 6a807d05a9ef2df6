// Follow the server's state, and turn buttons and keys into actions.

import * as check from "./check.js";
import { $, all, connection, get, request, save, say, showProblem } from "./server.js";
import * as shapes from "./shapes.js";
import * as tools from "./tools.js";
import * as view from "./view.js";

const KEYS = {
  p: "tool polygon", o: "tool point", s: "tool select", i: "tool inspect", l: "labels", f: "fit",
  m: "layer class", c: "layer confidence", u: "layer novelty", "+": "zoom 1", "=": "zoom 1", "-": "zoom -1",
  n: "visit suggestions 1", N: "visit suggestions -1", w: "visit suspects 1", W: "visit suspects -1",
  Enter: "close", Escape: "cancel", Delete: "erase", Backspace: "erase",
  "ctrl z": "undo", "ctrl Z": "redo", "ctrl y": "redo",
};
const CHECK_KEYS = { x: "skip", Backspace: "back", "ctrl z": "back", f: "fit", "+": "zoom 1", "=": "zoom 1", "-": "zoom -1" };
const panels = {};
let state, poll, opened, tour = {}, wantedPlace;
let scene = sessionStorage.scene ?? "", tab = "label", tool = "polygon", layer = "class", code = null;

const actions = {
  tab(name) {
    document.body.dataset.tab = tab = name;
    tools.use(tab === "label" ? tool : null);
    view.mark(null);
    check.leave();
    say(null);
    poll.abort();
  },
  tool: (name) => tab === "label" && tools.use((tool = name)),
  layer: (name) => (layer = view.toggleLayer(name)),
  labels: () => document.body.toggleAttribute("data-bare"),
  choose: (own) => (tab === "check" ? check.answer(+own) : tools.relabel((code = +own))),
  rename(own) {
    const [button, input] = [".choose", "[name=name]"].map((part) => $(`.class[data-code="${own}"] ${part}`));
    [button.hidden, input.hidden] = [true, false];
    input.focus();
    input.select();
  },
  remove: (own) => save(() => request("DELETE", `classes/${own}`)),
  undo: () => tab === "label" && (tools.dropCorner() || shapes.undo()),
  redo: () => tab === "label" && shapes.redo(),
  cancel: () => (tools.cancel(), view.mark(null), say(null)),
  zoom: (by) => view.map.zoomIn(+by),
  stretch: () => view.stretch(true),
  skip: () => check.answer(null),
  finish: () => save(() => request("POST", "run")).then(() => tab === "check" && state.hasMaps && actions.tab("finish")),
  stop: () => request("DELETE", "run"),
  close: tools.finish, erase: tools.remove, fit: view.fit,
  begin: check.begin, back: check.back, more: check.more, results: check.results,
  visit,
};

/** Suggestions are made afresh when a list runs out, since they then know what was learnt. */
async function visit(kind, by) {
  if (tour.isLoading || tab !== "label") return;
  if (tour.kind !== kind || tour.scene !== scene || tour.at + +by >= tour.places.length) {
    tour = { isLoading: true };
    say("Looking over the scene…");
    const places = await save(() => {}).then(() => get(`places/${kind}`, { scene })).finally(() => (tour = {}));
    if (!places.length) return say("No label looks wrong.");
    tour = { kind, places, at: -1 };
  }
  tour.at = Math.max(0, tour.at + +by);
  const place = tour.places[tour.at];
  tools.cancel();
  if ((tour.scene = place.scene) === scene) view.mark(place);
  else chooseScene(place.scene, place);
  say(`${tour.at + 1} of ${tour.places.length}. ${place.text}`);
}

function chooseScene(name, place) {
  [scene, wantedPlace] = [name, place];
  tools.cancel();
  check.leave();
  poll.abort();
}

function act(words) {
  const [name, ...given] = words.split(" ");
  Promise.resolve(actions[name](...given)).catch((error) => say(error.message, true));
  showChoices();
}

function showChoices() {
  tools.chosen.class = state?.classes.find((own) => own.code === code) ?? state?.classes[0];
  const pressed = [`tab ${tab}`, `tool ${tool}`, `layer ${layer}`, `choose ${tools.chosen.class?.code}`];
  for (const button of all("nav button, [role=group] button, .choose")) {
    button.setAttribute("aria-pressed", pressed.includes(button.dataset.do));
  }
}

/** The server writes the panels, with all text escaped. One that is being typed in is left alone. */
function showPanels() {
  for (const [id, html] of Object.entries(state.panels)) {
    const panel = $(`#${id}`);
    if (panels[id] !== html && !panel.querySelector("input:focus, button:active")) panel.innerHTML = panels[id] = html;
  }
  showChoices();
}

async function show() {
  tools.chosen.scene = sessionStorage.scene = scene = state.scene;
  showProblem(state.problem);
  showPanels();
  const colors = Object.fromEntries(state.classes.map((own) => [own.code, own.color]));
  if (opened !== (opened = JSON.stringify([state.scenes, scene, state.image]))) {
    $("#scene").replaceChildren(...state.scenes.map((name) => new Option(name, name, false, name === scene)));
    view.openScene(scene, state.image);
    view.mark(wantedPlace);
  }
  if (!state.image) return;
  view.update(state.stamps, colors);
  if (tab === "check") check.update(state);
  await shapes.update(scene, state.stamps, colors);
}

/** A hidden tab stops asking, since a browser allows only six connections to a server. */
async function follow() {
  for (let after = -1; ; ) {
    const { signal } = (poll = new AbortController());
    if (document.hidden) await new Promise((resume) => signal.addEventListener("abort", resume));
    try {
      state = await get("state", { scene, tab, after }, signal);
      await show();
      after = signal.aborted ? -1 : state.version;
    } catch (error) {
      after = -1;
      if (signal.aborted) continue;
      if (!connection.gone) showProblem(error.message);
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
}

document.addEventListener("visibilitychange", () => poll.abort());
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-do]");
  if (button && event.detail) button.blur(); // So that Enter goes on to finish a polygon.
  if (button) act(button.dataset.do);
  if (state) setTimeout(showPanels);
});
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.matches(".class input") && key === "Escape") target.value = target.defaultValue;
  if (target.matches("input:not([type])")) return (key === "Escape" || (key === "Enter" && !target.form)) && target.blur();
  if (event.altKey || target.matches("select") || (key === "Enter" && target.matches("button, a, summary"))) return;
  const name = (event.ctrlKey || event.metaKey ? "ctrl " : "") + (key.length > 1 ? key : event.shiftKey ? key.toUpperCase() : key.toLowerCase());
  const own = /^\d$/.test(name) && state?.classes[(+name + 9) % 10];
  const words = own ? `choose ${own.code}` : (tab === "check" ? CHECK_KEYS : KEYS)[name];
  if (!words || (event.repeat && own)) return;
  if (key !== "Escape") event.preventDefault(); // It also closes a pop-up.
  act(words);
});
$("#classes").addEventListener("change", ({ target }) => {
  const path = `classes/${target.closest(".class").dataset.code}`;
  save(() => request("PATCH", path, {}, { [target.name]: target.value }));
  target.blur();
});
$("#classes").addEventListener("focusout", ({ target }) => {
  if (target.matches("input")) setTimeout(() => (delete panels.classes, showPanels()));
});
$("#new-class").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = $("#new-class input"), name = input.value;
  input.value = "";
  await save(async () => (code = await (await request("POST", "classes", {}, { name })).json()));
  showChoices();
});
$("#scene").addEventListener("change", ({ target }) => chooseScene(target.value));
view.map.on("mousedown", () => document.activeElement.matches("input, select") && document.activeElement.blur());
tools.use(tool);
follow();

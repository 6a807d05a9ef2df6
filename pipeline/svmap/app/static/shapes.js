// The labels on the map, and the history of this tab's edits.

import { $, get, isSaving, request, save } from "./server.js";
import { map } from "./view.js";

export const events = new L.Evented();
const renderer = L.canvas({ pane: "labels", tolerance: 4 });
const [drawn, existing] = [L.featureGroup().addTo(map), L.featureGroup().addTo(map)];
const shapes = new Set(); // of { id, scene, value: { code, geometry } or null, unsaved, layer }
const [done, undone] = [[], []];
let scene, colors = {}, loaded = {}, editCount = 0;

function style(code, isOwn, unsaved) {
  const color = colors[code] ?? "#ffffff";
  return { color: isOwn ? "#fff" : "#111", fillColor: color, fillOpacity: 0.35, weight: isOwn ? 2 : 1.5, dashArray: unsaved ? "4 4" : null };
}

function layerOf(geometry, options) {
  const pointToLayer = (_, at) => L.circleMarker(at, { ...options, renderer, radius: 5 });
  return L.geoJSON(geometry, { ...options, renderer, pointToLayer });
}

function show(shape) {
  if (shape.layer) drawn.removeLayer(shape.layer);
  if (!shape.value || shape.scene !== scene) return;
  shape.layer = layerOf(shape.value.geometry, style(shape.value.code, true, shape.unsaved));
  drawn.addLayer(shape.layer.on("click", (event) => events.fire("click", { shape, event })));
}

/** Fetch whatever has changed, which may have been in another tab or a GIS. */
export async function update(name, stamps, newColors) {
  const isRecolored = JSON.stringify(colors) !== JSON.stringify(newColors);
  if (scene !== name) [loaded, done.length, undone.length] = [{}, 0, 0];
  [scene, colors] = [name, newColors];
  if (isRecolored || !loaded.outlines) shapes.forEach(show);
  if (isRecolored) existing.eachLayer((layer) => layer.setStyle(style(layer.options.code)));
  if (loaded.outlines !== stamps.outlines) loadOutlines();
  loaded.outlines = stamps.outlines;
  showHistory();
  if (loaded.shapes === stamps.shapes || isSaving()) return;
  const [count, stored] = [editCount, await get("shapes", { scene })];
  if (count !== editCount || name !== scene) return;
  loaded.shapes = stamps.shapes;
  const values = new Map(stored.map(({ id, ...value }) => [id, value]));
  for (const shape of shapes) {
    if (shape.scene !== scene) continue;
    const value = values.get(shape.id) ?? null;
    values.delete(shape.id);
    if (JSON.stringify(value) !== JSON.stringify(shape.value)) show(Object.assign(shape, { value }));
  }
  for (const [id, value] of values) {
    const shape = { id, scene, value, unsaved: 0 };
    shapes.add(shape);
    show(shape);
  }
}

async function loadOutlines() {
  const name = scene;
  existing.clearLayers();
  const found = await get("outlines", { scene });
  if (name !== scene) return;
  existing.clearLayers();
  for (const [code, polygon] of found) existing.addLayer(layerOf(polygon, { ...style(code), code, interactive: false }));
  existing.bringToBack();
}

/** Show a change at once, with a dashed edge until it is on disk. If that fails, take it back. */
function apply(shape, value, undoHistory) {
  const before = shape.value;
  editCount++;
  shapes.add(Object.assign(shape, { value, unsaved: shape.unsaved + 1 }));
  show(shape);
  showHistory();
  events.fire("change", { shape });
  save(async () => {
    if (!value && !shape.id) return;
    const query = { scene: shape.scene };
    const sent = value ? request("POST", "shapes", query, { id: shape.id, ...value }) : request("DELETE", `shapes/${shape.id}`, query);
    const answer = await (await sent).json();
    shape.id = answer.id;
    document.body.dataset.revision = answer.revision;
  }).catch(() => {
    shape.value = before;
    undoHistory();
    events.fire("change", { shape });
  }).finally(() => {
    shape.unsaved--;
    show(shape);
    showHistory();
  });
}

/** Change a shape, or add one if `shape` is null. A `value` of null deletes it. */
export function edit(shape, value) {
  shape ??= { scene, value: null, unsaved: 0 };
  const step = { shape, value: shape.value };
  done.push(step);
  undone.length = 0;
  apply(shape, value, () => done.includes(step) && done.splice(done.indexOf(step), 1));
}

function replay(from, to) {
  if (!from.length) return;
  const step = from.pop();
  to.push({ shape: step.shape, value: step.shape.value });
  apply(step.shape, step.value, () => (to.pop(), from.push(step)));
}

export const undo = () => replay(done, undone);
export const redo = () => replay(undone, done);

function showHistory() {
  $("[data-do=undo]").disabled = !done.length;
  $("[data-do=redo]").disabled = !undone.length;
}

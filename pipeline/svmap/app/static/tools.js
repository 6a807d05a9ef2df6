// What clicks on the map do: draw, select and reshape, or inspect.

import { $, get, say } from "./server.js";
import * as shapes from "./shapes.js";
import { map, mark } from "./view.js";

const HINTS = {
  polygon: "Click the corners of a small patch of one class, and double-click the last. Drag to pan.",
  point: "Click a pixel to label it. Drag to pan.",
  select: "Click a shape that you drew. Drag its corners, choose another class for it, or press Delete.",
  inspect: "Click a pixel to compare its spectrum with the classes'.",
};
const NEAR = 8, MOST_HANDLES = 200; // screen pixels; corners
const sketch = L.polygon([], { color: "#fff", weight: 2, dashArray: "4 4", interactive: false });
const handles = L.layerGroup().addTo(map);
export const chosen = { scene: null, class: null };
let tool, corners = [], selected = null;

const xy = ({ lat, lng }) => [lng, lat];
const isNear = (a, b) => map.latLngToLayerPoint(a).distanceTo(map.latLngToLayerPoint(b)) < NEAR;
const polygonOf = (ring) => ({ type: "Polygon", coordinates: [[...ring, ring[0]].map(xy)] });

export function use(name) {
  cancel();
  document.body.dataset.tool = tool = name;
  $("#hint").textContent = HINTS[name] ?? "";
}

export function cancel() {
  setCorners([]);
  select(null);
  $("#inspection").hidden = true;
}

export function finish() {
  if (corners.length < 3) return;
  shapes.edit(null, { code: chosen.class.code, geometry: polygonOf(corners) });
  setCorners([]);
}

/** Take back the last corner. Return false if no polygon is being drawn. */
export const dropCorner = () => corners.length > 0 && (setCorners(corners.slice(0, -1)), true);
export const remove = () => dropCorner() || (selected && shapes.edit(selected, null));

export function relabel(code) {
  if (selected && selected.value.code !== code) shapes.edit(selected, { ...selected.value, code });
}

function setCorners(found, cursor) {
  corners = found;
  if (!corners.length) return sketch.remove();
  sketch.setStyle({ fillColor: chosen.class.color }).setLatLngs(cursor ? [...corners, cursor] : corners).addTo(map);
}

function select(shape) {
  handles.clearLayers();
  selected = shape?.value ? shape : null;
  if (!selected) return;
  const { type, coordinates } = shape.value.geometry;
  const change = (geometry) => shapes.edit(shape, { ...shape.value, geometry });
  if (type === "Point") {
    const moved = (event) => change({ type, coordinates: xy(event.target.getLatLng()) });
    return addHandle(L.GeoJSON.coordsToLatLng(coordinates)).on("dragend", moved);
  }
  const outline = L.geoJSON(shape.value.geometry, { color: "#ffd43b", fill: false, interactive: false }).addTo(handles);
  if (type !== "Polygon" || coordinates.length > 1 || coordinates[0].length > MOST_HANDLES) return;
  const ring = L.GeoJSON.coordsToLatLngs(coordinates[0]).slice(0, -1);
  ring.forEach((corner, at) => {
    const between = L.latLngBounds(corner, ring.at(at - 1)).getCenter();
    for (const [start, replaced] of [[between, 0], [corner, 1]]) {
      const reshaped = (event) => ring.toSpliced(at, replaced, event.target.getLatLng());
      addHandle(start, replaced ? "" : "between")
        .on("drag", (event) => outline.invoke("setLatLngs", reshaped(event)))
        .on("dragend", (event) => change(polygonOf(reshaped(event))))
        .on("contextmenu", () => replaced && ring.length > 3 && change(polygonOf(ring.toSpliced(at, 1))));
    }
  });
}

function addHandle(at, kind = "") {
  const icon = L.divIcon({ className: `handle ${kind}`, iconSize: kind ? [9, 9] : [12, 12] });
  return L.marker(at, { icon, draggable: true, keyboard: false, zIndexOffset: kind ? -1000 : 0 }).addTo(handles);
}

async function inspect({ lat: y, lng: x }) {
  if (x < 0 || y < 0) return say("That lies outside the image.");
  const html = await get("inspect", { scene: chosen.scene, row: Math.floor(y), column: Math.floor(x) });
  if (tool !== "inspect") return;
  mark({ x, y }, false);
  Object.assign($("#inspection"), { innerHTML: html, hidden: false });
}

map.on("click", ({ latlng, originalEvent }) => {
  if (tool === "inspect") return inspect(latlng);
  if (tool === "select") return select(null);
  if (!tool) return;
  if (!chosen.class) return say("First add a class, on the left."), $("#new-class input").focus();
  const isSecondClick = originalEvent.detail > 1;
  if (tool === "point") {
    const coordinates = xy(latlng).map((value) => Math.floor(value) + 0.5);
    return isSecondClick || shapes.edit(null, { code: chosen.class.code, geometry: { type: "Point", coordinates } });
  }
  if (corners.length && [corners[0], corners.at(-1)].some((corner) => isNear(corner, latlng))) return finish();
  if (corners.length || !isSecondClick) setCorners([...corners, latlng]);
});
map.on("mousemove", ({ latlng }) => corners.length && setCorners(corners, latlng));
map.on("contextmenu", finish);
shapes.events.on("click", ({ shape, event }) => tool === "select" && (L.DomEvent.stop(event), select(shape)));
shapes.events.on("change", ({ shape }) => shape === selected && select(shape));

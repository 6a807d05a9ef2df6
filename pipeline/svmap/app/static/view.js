// The image and the overlay. A Leaflet LatLng is (row, column), and zoom 0 shows pixels at full size.

import { $, address, all, get, request } from "./server.js";

const CLOSE = 3; // the zoom at which a place is shown
const SLOW_MS = 350, TAB = crypto.randomUUID();
const crs = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
export const map = L.map("map", {
  crs, minZoom: -20, maxZoom: 6, zoomSnap: 0.25, wheelPxPerZoomLevel: 90, preferCanvas: true,
  attributionControl: false, doubleClickZoom: false, fadeAnimation: false, keyboard: false,
}).setView([0, 0], 0);
map.createPane("map-overlay").style.zIndex = 300;
map.createPane("labels").style.zIndex = 350;
new ResizeObserver(() => map.invalidateSize()).observe($("#map"));

let scene, bounds, tiles, look, built, coarse, picture, step, target;
let layer = "class", content = null, asked = null, isLearning = false, isCutShort = false, turn = 0, msPerPixel = 0;

const Tiles = L.TileLayer.extend({
  getTileUrl: ({ x, y, z }) => address("tile", { scene, level: -z, row: y, column: x, ...look, built }),
});

export async function openScene(name, image) {
  [scene, bounds] = [name, image && L.latLngBounds([0, 0], image.shape)];
  for (const old of [tiles, picture, target]) old?.remove();
  tiles = picture = asked = null;
  if (!image) return;
  all(".band").forEach((select, at) => {
    select.replaceChildren(...image.bands.map((band, value) => new Option(band, value)));
    select.value = image.usual[at];
  });
  map.setMinZoom(-20);
  map.setMinZoom(Math.min(map.getBoundsZoom(bounds) - 1, 0));
  fit();
  await stretch(false);
}

export const fit = () => map.fitBounds(bounds, { animate: false, padding: [8, 8] });

export async function stretch(toView) {
  const [asked, bands] = [scene, all(".band").map((select) => select.value)];
  const within = toView && edges() ? { window: edges() } : {};
  const limits = await get("limits", { scene, bands, clip: $("#stretch").value, ...within });
  if (asked !== scene) return;
  look = { bands, limits };
  redrawImage();
}

/** The old tiles stay until the new ones are there. */
function redrawImage() {
  const old = tiles;
  tiles = new Tiles("", { bounds, minZoom: -20, maxNativeZoom: 0, updateWhenZooming: false });
  tiles.once("load remove", () => old?.remove()).addTo(map);
}

export function update(stamps, colors) {
  const isNew = built !== stamps.built;
  ({ built, coarse, isLearning } = stamps);
  if (isNew && tiles && 2 ** -Math.min(0, Math.round(map.getZoom())) >= coarse) redrawImage();
  content = stamps.model && JSON.stringify([stamps.model, colors]);
  redrawOverlay();
}

export function toggleLayer(name) {
  document.body.dataset.layer = layer = layer === name ? "" : name;
  redrawOverlay();
  return layer;
}

function edges() {
  const [seen, [height, width]] = [map.getBounds(), [bounds.getNorth(), bounds.getEast()]];
  const found = [
    Math.max(0, Math.floor(seen.getSouth())), Math.min(height, Math.ceil(seen.getNorth())),
    Math.max(0, Math.floor(seen.getWest())), Math.min(width, Math.ceil(seen.getEast())),
  ];
  return found[0] < found[1] && found[2] < found[3] ? found : null;
}

/** If the view is slow to classify, a rough map goes first. While the model learns, that is all. */
export async function redrawOverlay() {
  const level = Math.max(0, Math.ceil(-map.getZoom() - 0.25));
  const window = bounds && content && layer && document.body.dataset.tab !== "check" && edges();
  const wanted = window && JSON.stringify([scene, layer, content, level, window, 2 ** level >= coarse && built]);
  if (!wanted) picture = asked = void picture?.remove();
  showDetail();
  if (!wanted || (wanted === asked && (isLearning || !isCutShort))) return;
  [asked, isCutShort] = [wanted, false];
  const pixels = ((window[1] - window[0]) * (window[3] - window[2])) / 4 ** level;
  const isSlow = pixels * msPerPixel > SLOW_MS;
  if (isSlow) await showOverlay(wanted, level + (pixels > 500000 ? 2 : 1), window, false);
  if (asked !== wanted) return;
  const start = performance.now();
  const isShown = !(isSlow && isLearning) && (await showOverlay(wanted, level, window, true));
  if (isShown) msPerPixel = (performance.now() - start) / Math.max(pixels, 100000);
  if (isShown || asked !== wanted) return;
  isCutShort = true;
  setTimeout(redrawOverlay, 300);
}

/** The server drops a picture when this tab asks for another, or when the labels change. */
async function showOverlay(wanted, level, window, isFinal) {
  const response = await request("GET", "overlay", { scene, layer, level, window, tab: TAB, turn: ++turn });
  if (response.status === 204) return false;
  const about = JSON.parse(response.headers.get("x-overlay"));
  const image = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
  await image.decode();
  URL.revokeObjectURL(image.src);
  if (asked !== wanted) return false;
  const [top, bottom, left, right] = about.edges;
  picture?.remove();
  picture = L.imageOverlay(image, [[top, left], [bottom, right]], { pane: "map-overlay" });
  picture.setOpacity($("#opacity").value).addTo(map);
  Object.assign(image.dataset, { revision: about.revision, isFinal });
  if (isFinal) step = about.step;
  showDetail();
  return true;
}

function showDetail() {
  const reading = built < 1 ? `Reading the scene: ${Math.floor(100 * built)}%. ` : "";
  $("#detail").textContent = reading + (picture && step > 1 ? "This map is a preview. Zoom in for every pixel." : "");
}

/** Mark one pixel, with a ring that can be found at any zoom. */
export function mark(place, move = true) {
  target?.remove();
  if (!place) return;
  const [row, column] = [Math.floor(place.y), Math.floor(place.x)];
  const [centre, square] = [[row + 0.5, column + 0.5], [[row, column], [row + 1, column + 1]]];
  const styles = [["#000", 4], ["#fff", 2]].map(([color, weight]) => ({ color, weight, fill: false, interactive: false }));
  target = L.layerGroup(styles.flatMap((style) => [
    L.rectangle(square, { ...style, weight: style.weight / 2 + 0.5 }), L.circleMarker(centre, { ...style, radius: move ? 44 : 14 }),
  ])).addTo(map);
  if (move) map.setView(centre, move === "stay" ? map.getZoom() : Math.max(map.getZoom(), CLOSE), { animate: false });
}

map.on("moveend", redrawOverlay);
$("#opacity").addEventListener("input", (event) => picture?.setOpacity(event.target.value));
for (const select of all(".band, #stretch")) select.addEventListener("change", () => stretch(false));

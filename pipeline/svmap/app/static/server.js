// Requests, and what the page says of them.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];

const GONE = "The server has stopped, so nothing more can be saved. All that was shown as saved is " +
  "on disk. Run svmap label again, and open its new address.";
export const connection = { gone: false };
let hiding, edits = Promise.resolve(), waiting = 0;

export function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat(2).map((own) => [key, own]));
  return `${path}?${new URLSearchParams(pairs)}`;
}

/** Return the response, or throw an error that can be shown. */
export async function request(method, path, query, body, signal) {
  const sent = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const response = await fetch(address(path, query), { method, signal, ...sent }).catch((error) => {
    if (signal?.aborted) throw error;
  });
  connection.gone = !response || response.status === 403;
  if (connection.gone) showProblem(GONE);
  if (!response?.ok) throw new Error(connection.gone ? "The server has stopped." : await response.text());
  return response;
}

export const get = async (path, query, signal) => (await request("GET", path, query, null, signal)).json();

/** Run edits one after another. The page says "Saved" once the server has written them all. */
export function save(edit) {
  showSaved("Saving…", !++waiting);
  const done = edits.then(edit).finally(() => waiting--);
  edits = done.then(
    () => waiting || showSaved("Saved", false),
    (error) => (showSaved("Not saved", true), say(error.message, true)),
  );
  return done;
}

export const isSaving = () => waiting > 0;

function showSaved(text, failed) {
  $("#saved").textContent = text;
  $("#saved").classList.toggle("failed", failed);
}

export function showProblem(text) {
  Object.assign($("#problem"), { textContent: text ?? "", hidden: !text });
}

export function say(text, failed = false) {
  Object.assign($("#message"), { textContent: text ?? "", hidden: !text });
  $("#message").classList.toggle("failed", failed);
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#message").hidden = true), 8000);
}

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
addEventListener("unhandledrejection", (event) => (event.preventDefault(), say(event.reason.message, true)));

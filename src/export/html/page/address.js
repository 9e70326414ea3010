// The view is kept in the address, so that it survives a reload and the back button works.
import { element } from "./dom.js";

/**
 * @typedef {"story" | "from" | "length" | "selected" | "unfolded" | "tab" | "search" | "focus" | "everything" | "idle"} ViewKey
 * @typedef {Partial<Record<ViewKey, string>>} ViewChanges An empty value removes its key.
 */

// Steps of one gesture that follow each other this closely are one entry of the browser's history.
const GESTURE_MS = 1000;
// Browsers refuse to change the address many times a second.
const WRITE_DELAY_MS = 200;

let address = new URLSearchParams(location.hash.slice(1));
let lastStep = { gesture: "", time: 0 }, writeTimer = 0;
/** @type {(() => void)[]} */
const addressListeners = [];

/** @param {ViewKey} key */
export const viewed = (key) => address.get(key) || "";

/**
 * Calls it now, and after each change.
 * @param {() => void} listener
 */
export function followAddress(listener) {
  addressListeners.push(listener);
  listener();
}

/** @param {URLSearchParams} base @param {ViewChanges} changes */
function changed(base, changes) {
  const result = new URLSearchParams(base);
  for (const [key, value] of Object.entries(changes)) {
    if (value) result.set(key, value);
    else result.delete(key);
  }
  return result;
}

function writeAddress() {
  clearTimeout(writeTimer);
  if (writeTimer) history.replaceState(null, "", `#${address}`);
  writeTimer = 0;
}

/** @param {ViewChanges} changes @param {string} [gesture] such as a drag, of which this is a step */
export function navigate(changes, gesture = "") {
  const next = changed(address, changes), time = performance.now();
  if (`${next}` === `${address}`) return;
  const continues = gesture && gesture === lastStep.gesture && time - lastStep.time < GESTURE_MS;
  lastStep = { gesture, time };
  if (!continues) writeAddress();
  address = next;
  if (!continues) history.pushState(null, "", `#${address}`);
  else if (!writeTimer) writeTimer = setTimeout(writeAddress, WRITE_DELAY_MS);
  for (const listener of addressListeners) listener();
}

/**
 * A link that can also be copied, or opened in another tab.
 * @param {ViewChanges} changes @param {HTMLElement | null} shown is then scrolled to @param {(Node | string)[]} children
 */
export function viewLink(changes, shown, ...children) {
  const link = element("a", "", ...children);
  link.href = `#${changed(new URLSearchParams(), { story: viewed("story"), ...changes })}`;
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(changes);
    if (!shown) return;
    shown.scrollIntoView({ block: "nearest" });
    shown.focus({ preventScroll: true });
  };
  return link;
}

addEventListener("popstate", () => {
  clearTimeout(writeTimer);
  writeTimer = 0;
  lastStep.gesture = "";
  address = new URLSearchParams(location.hash.slice(1));
  for (const listener of addressListeners) listener();
});

// Making elements. Text from a recording goes in only as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** What lookback wrote into the page. */
export const pageData = JSON.parse(byId("data").textContent || "");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} text @param {() => void} onclick */
export const button = (text, onclick) => Object.assign(element("button", "", text), { onclick });

/** @param {"td" | "th"} tag @param {(Node | string)[]} cells */
export const tableRow = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

/** @param {MouseEvent} event @param {string} text */
export function showTip(event, text) {
  const tip = byId("tip");
  tip.textContent = text;
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

// Numbers as text, and lists of them.

/** @param {number} ns */
export function duration(ns) {
  /** @type {[number, string][]} */
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
  const rounded = Number(ns.toPrecision(3));
  const [size, unit] = units.find(([least]) => rounded >= least) || units[3];
  return `${Number((rounded / size).toPrecision(3))} ${unit}`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number} number @param {string} thing */
export const counted = (number, thing) => `${count(number)} ${thing}${number === 1 ? "" : "s"}`;

/**
 * Never 100% for less than the whole.
 * @param {number} part @param {number} whole
 */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return `${share > 0 && share < 9.95 ? share.toFixed(1) : Math.min(Math.round(share), share < 99.999 ? 99 : 100)}%`;
}

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/**
 * Cuts a flat list into lists of one size, and makes something of each.
 * @template Made
 * @param {number[]} flat @param {number} size @param {(numbers: number[]) => Made} make
 */
export const unpack = (flat, size, make) => Array.from({ length: flat.length / size }, (_, i) => make(flat.slice(i * size, (i + 1) * size)));

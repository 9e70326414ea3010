// Adds stacks up: into a tree of calls, and by function.
import { briefFramesOf } from "./stacks.js";

/**
 * @typedef {object} Weighed
 * @property {string} [root] a label above the stack
 * @property {number} stack
 * @property {string} [leaf] a label below it
 * @property {string} [site] the function whose own time it is, if that is not the innermost
 * @property {number} weight
 * @property {number} [before] in a comparison: the weight on the good side
 * @typedef {{weight: number, before: number}} Amount
 * @typedef {Amount & {name: string, file: string, isKernel: boolean, self: Amount, parent?: Call, children: Map<string, Call>}} Call
 * @typedef {{name: string, file: string, self: Amount, total: Amount, nearest: Amount}} HotFunction
 *   `nearest` is of the stacks in which it is the innermost that a reader would know.
 */

const nothing = () => ({ weight: 0, before: 0 });

/** @param {Amount} sum @param {{weight: number, before?: number}} more */
function addAmount(sum, more) {
  sum.weight += more.weight;
  sum.before += more.before || 0;
}

/**
 * A comparison gives both sides room, so that what is gone can be seen too.
 * @param {Amount} amount
 */
export const widthOf = (amount) => amount.weight + amount.before;

/** @typedef {{name: string, file: string, isKernel: boolean}} Named */

/** @param {string} [name] @returns {Named[]} */
const label = (name) => (name ? [{ name, file: "", isKernel: false }] : []);

/** @param {Named} frame @param {Call} [parent] @returns {Call} */
const newCall = ({ name, file, isKernel }, parent) => ({ name, file, isKernel, parent, weight: 0, before: 0, self: nothing(), children: new Map() });

/** @param {Weighed[]} all @param {number} [labels] how many of each stack's outermost frames are no functions */
export function addUp(all, labels = 0) {
  const root = newCall(label("all")[0]);
  /** @type {Map<string, HotFunction & {last?: Weighed}>} */
  const functions = new Map();
  const functionOf = (/** @type {Named} */ { name, file }) => {
    if (!functions.has(name)) functions.set(name, { name, file, self: nothing(), total: nothing(), nearest: nothing() });
    return /** @type {HotFunction & {last?: Weighed}} */ (functions.get(name));
  };
  for (const each of all) {
    const frames = briefFramesOf(each.stack), calls = frames.slice(0, frames.length - labels);
    let call = root;
    addAmount(root, each);
    for (const frame of [...label(each.root), ...frames.reverse(), ...label(each.leaf)]) {
      if (!call.children.has(frame.name)) call.children.set(frame.name, newCall(frame, call));
      addAmount((call = /** @type {Call} */ (call.children.get(frame.name))), each);
    }
    addAmount(call.self, each);
    const own = calls.find((frame) => frame.name === each.site) || calls[0] || label("[no stack]")[0];
    const known = calls.find((frame) => frame.file) || calls.find((frame) => !frame.isKernel && frame.name[0] !== "[");
    addAmount(functionOf(own).self, each);
    if (known && !each.site) addAmount(functionOf(known).nearest, each);
    // One that is recursive counts once.
    for (const hot of [own, ...calls].map(functionOf)) {
      if (hot.last !== each) addAmount(hot.total, each);
      hot.last = each;
    }
  }
  return { root, functions: [...functions.values()] };
}

/**
 * Of the stacks that have a frame that matches.
 * @param {Call} call @param {(frame: {name: string, file: string}) => boolean} matches
 */
export function matched(call, matches, sum = nothing()) {
  for (const child of call.children.values()) {
    if (matches(child)) addAmount(sum, child);
    else matched(child, matches, sum);
  }
  return sum;
}

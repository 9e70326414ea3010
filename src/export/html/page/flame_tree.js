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
 * @typedef {Amount & {name: string, isKernel: boolean, self: Amount, parent?: Call, children: Map<string, Call>}} Call
 * @typedef {{name: string, self: Amount, total: Amount}} HotFunction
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

/** @param {string} name @param {boolean} isKernel @param {Call} [parent] @returns {Call} */
const newCall = (name, isKernel, parent) => ({ name, isKernel, parent, weight: 0, before: 0, self: nothing(), children: new Map() });

/** @param {Weighed[]} all @param {number} [labels] how many of each stack's outermost frames are no functions */
export function addUp(all, labels = 0) {
  const root = newCall("all", false);
  /** @type {Map<string, HotFunction & {last?: Weighed}>} */
  const functions = new Map();
  const functionOf = (/** @type {string} */ name) => {
    if (!functions.has(name)) functions.set(name, { name, self: nothing(), total: nothing() });
    return /** @type {HotFunction & {last?: Weighed}} */ (functions.get(name));
  };
  for (const each of all) {
    const frames = briefFramesOf(each.stack).reverse(), label = (/** @type {string | undefined} */ name) => (name ? [{ name, isKernel: false }] : []);
    let call = root;
    addAmount(root, each);
    for (const { name, isKernel } of [...label(each.root), ...frames, ...label(each.leaf)]) {
      if (!call.children.has(name)) call.children.set(name, newCall(name, isKernel, call));
      addAmount((call = /** @type {Call} */ (call.children.get(name))), each);
    }
    addAmount(call.self, each);
    const names = frames.slice(labels).map((frame) => frame.name), own = each.site || names[names.length - 1] || "[no stack]";
    addAmount(functionOf(own).self, each);
    // One that is recursive counts once.
    for (const hot of [own, ...names].map(functionOf)) {
      if (hot.last !== each) addAmount(hot.total, each);
      hot.last = each;
    }
  }
  return { root, functions: [...functions.values()] };
}

/**
 * Of the stacks that have a frame that matches.
 * @param {Call} call @param {(name: string) => boolean} matches
 */
export function matched(call, matches, sum = nothing()) {
  for (const child of call.children.values()) {
    if (matches(child.name)) addAmount(sum, child);
    else matched(child, matches, sum);
  }
  return sum;
}

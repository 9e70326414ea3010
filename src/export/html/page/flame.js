// A flame graph with callers above, its search, and its table of the hottest functions.
import { navigate, viewLink, viewed } from "./address.js";
import { button, byId, element, tableRow } from "./dom.js";
import { addUp, matched, widthOf } from "./flame_tree.js";
import { percent } from "./numbers.js";

/** @typedef {import("./flame_tree.js").Call} Call */
/** @typedef {import("./flame_tree.js").Amount} Amount */
/** @typedef {{name: string, file: string}} Named */
/**
 * @typedef {object} Graph
 * @property {"cpu" | "offcpu"} tab
 * @property {import("./flame_tree.js").Weighed[]} stacks
 * @property {(weight: number) => string} amount
 * @property {string} about what it shows, or why it is empty
 * @property {boolean} [compares] then each stack begins with its process
 */

const FLAME_ROW = 18, LEAST_WIDTH_PERCENT = 0.2, HOT_SHOWN = 12;
// A change of this part of the whole gets its full colour.
const CLEAR_CHANGE = 0.03;

/**
 * From the root's child down.
 * @param {Call} call @returns {string[]}
 */
const pathOf = (call) => (call.parent ? [...pathOf(call.parent), call.name] : []);

export class Flame {
  constructor() {
    this.tabs = { cpu: button("On CPU", () => navigate({ tab: "cpu", focus: "" })), offcpu: button("Off CPU", () => navigate({ tab: "offcpu", focus: "" })) };
    this.search = Object.assign(element("input", ""), { id: "search", type: "search", placeholder: "Search functions and files", ariaLabel: "Search functions and files" });
    this.search.oninput = () => navigate({ search: this.search.value }, "search");
    this.reset = button("Reset", () => navigate({ search: "", focus: "" }));
    byId("flame-tools").append(this.tabs.cpu, this.tabs.offcpu, this.search, this.reset);
    /** @type {Graph} */
    this.graph = { tab: "cpu", stacks: [], amount: String, about: "" };
    this.sums = addUp([]);
    /** @type {Map<Call, HTMLElement>} */
    this.drawn = new Map();
  }

  /** @param {Graph} graph */
  show(graph) {
    this.graph = graph;
    this.sums = addUp(graph.stacks, Number(!!graph.compares));
    for (const [name, tab] of Object.entries(this.tabs)) tab.setAttribute("aria-pressed", `${name === graph.tab}`);
    byId("flame-about").textContent = graph.about;
    this.update();
  }

  /** Follows the search and the focus in the address. */
  update() {
    const wanted = viewed("search").trim().toLowerCase(), { root } = this.sums;
    const matches = (/** @type {Named} */ { name, file }) => !!wanted && [name, file.slice(file.lastIndexOf("/") + 1)].some((text) => text.toLowerCase().includes(wanted));
    if (this.search.value !== viewed("search")) this.search.value = viewed("search");
    const found = matched(root, matches);
    byId("found").textContent = !wanted ? "" : widthOf(found) ? `Found in ${this.amountText(found)}.` : "Nothing matches.";
    let focus = root;
    for (const name of viewed("focus").split("\n")) focus = focus.children.get(decodeLine(name)) || focus;
    this.draw(focus, matches);
    this.showHot(wanted ? matches : undefined);
  }

  /** @param {Amount} amount */
  amountText(amount) {
    const { graph } = this;
    return graph.compares ? `${graph.amount(amount.weight)}, against ${graph.amount(amount.before)}` : `${graph.amount(amount.weight)} (${percent(amount.weight, this.sums.root.weight)})`;
  }

  /** @param {Call} focus @param {(frame: Named) => boolean} matches */
  draw(focus, matches) {
    const box = byId("flame"), hadFocus = box.contains(document.activeElement), path = pathOf(focus), { root } = this.sums;
    let depths = 0;
    this.drawn.clear();
    const place = (/** @type {Call} */ call, /** @type {number} */ depth, /** @type {number} */ left, /** @type {number} */ width) => {
      const frame = this.frameOf(call, call !== root && matches(call));
      Object.assign(frame.style, { top: `${depth * FLAME_ROW}px`, left: `${left}%`, width: `${width}%` });
      frame.tabIndex = call === focus ? 0 : -1;
      this.drawn.set(call, frame);
      depths = Math.max(depths, depth + 1);
      for (const child of [...call.children.values()].sort((a, b) => widthOf(b) - widthOf(a))) {
        const part = depth < path.length ? 100 * Number(child.name === path[depth]) : (width * widthOf(child)) / widthOf(call);
        if (part >= LEAST_WIDTH_PERCENT) place(child, depth + 1, left, part);
        left += part;
      }
    };
    if (widthOf(root)) place(root, 0, 0, 100);
    box.replaceChildren(...this.drawn.values());
    box.style.height = `${depths * FLAME_ROW}px`;
    byId("frame").textContent = "";
    const focused = this.drawn.get(focus);
    if (hadFocus && focused) focused.focus({ preventScroll: true });
  }

  /** @param {Call} call @param {boolean} isFound */
  frameOf(call, isFound) {
    const frame = button(call.name, () => navigate({ focus: pathOf(call).map(encodeLine).join("\n") }));
    frame.className = isFound ? "found" : this.graph.compares ? "compared" : call.isKernel ? "kernel" : "";
    if (this.graph.compares && !isFound) {
      const change = call.weight - call.before;
      const strength = (Math.abs(change) / Math.max(call.weight, call.before)) * Math.min(1, Math.abs(change) / (CLEAR_CHANGE * widthOf(this.sums.root)));
      frame.style.backgroundImage = `linear-gradient(rgb(var(--${change > 0 ? "more" : "less"}) / ${0.75 * strength}) 0 100%)`;
    }
    frame.onpointerenter = frame.onfocus = () => {
      frame.title = byId("frame").textContent = `${call.name}: ${this.amountText(call)}; self ${this.amountText(call.self)}`;
    };
    frame.onkeydown = (event) => {
      const siblings = [...this.drawn.keys()].filter((each) => each.parent === call.parent), place = siblings.indexOf(call);
      /** @type {Record<string, Call | undefined>} */
      const neighbours = { ArrowUp: call.parent, ArrowDown: [...this.drawn.keys()].find((each) => each.parent === call), ArrowLeft: siblings[place - 1], ArrowRight: siblings[place + 1] };
      const next = this.drawn.get(neighbours[event.key] || call);
      if (event.key in neighbours) event.preventDefault();
      if (event.key in neighbours && next) next.focus();
    };
    return frame;
  }

  /** @param {(frame: Named) => boolean} [matches] */
  showHot(matches) {
    const { compares, tab, amount } = this.graph, own = tab === "cpu" ? "Self" : "Waited here";
    const heat = (/** @type {Amount} */ each) => Math.abs(each.weight - each.before);
    const rank = (/** @type {import("./flame_tree.js").HotFunction} */ each) => Math.max(heat(each.self), heat(each.nearest));
    const hottest = this.sums.functions.filter(matches || rank).sort((a, b) => rank(b) - rank(a) || heat(b.total) - heat(a.total)).slice(0, HOT_SHOWN);
    const cells = (/** @type {Amount} */ each) => (compares ? [amount(each.before), amount(each.weight)] : [this.amountText(each)]);
    const titles = compares ? ["Most changed functions", `${own}, good`, `${own}, bad`, "Total, good", "Total, bad"] : ["Hottest functions", own, "Total"];
    const rows = hottest.map((each) => tableRow("td", [viewLink({ search: each.name }, this.search, each.name), ...cells(each.self), ...cells(each.total)]));
    byId("hot").replaceChildren(...(rows.length ? [tableRow("th", titles), ...rows] : []));
  }
}

// A name may itself hold a line break.
const encodeLine = (/** @type {string} */ name) => name.replace(/\n/g, "\r");
const decodeLine = (/** @type {string} */ line) => line.replace(/\r/g, "\n");

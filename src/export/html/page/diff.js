// Fills in the page of `lookback diff`. See diff_page.c.
import { followAddress, viewLink, viewed } from "./address.js";
import { byId, element, pageData } from "./dom.js";
import { Flame } from "./flame.js";
import { duration, unpack } from "./numbers.js";
import { STACKS_REMARK, texts } from "./stacks.js";

/**
 * @typedef {{good_ns: number, bad_ns: number, weights: number[]}} Sides
 * @typedef {{text: string, graph: "cpu" | "offcpu", function: string | null}} Difference
 * @type {{good: string, bad: string, differences: Difference[], cpu: Sides, offcpu: Sides}}
 */
const comparison = pageData;

/**
 * In nanoseconds each second.
 * @param {"cpu" | "offcpu"} tab @returns {import("./flame.js").Graph}
 */
function comparedGraph(tab) {
  const { good_ns: good, bad_ns: bad, weights } = comparison[tab];
  const stacks = unpack(good && bad ? weights : [], 4, ([stack, site, before, after]) => ({ stack, site: texts[site], before: (1e9 * before) / good, weight: (1e9 * after) / bad }));
  const what = tab === "cpu" ? "CPU samples" : "waits of 10 ms or more, but for those that may be for work";
  const about = !good || !bad ? `One side has no ${tab === "cpu" ? "CPU samples" : "scheduler events"}, so there is nothing to compare.`
    : !stacks.length ? `There are no ${what}.`
      : `The ${what}, over ${duration(good)} and ${duration(bad)}. A frame is as wide as both sides together. Red has grown, and blue has shrunk. ${STACKS_REMARK}`;
  const amount = (/** @type {number} */ rate) => (!rate ? "none" : tab === "cpu" ? `${(rate / 1e7).toFixed(1)}% of a CPU` : `${duration(rate)} a second`);
  return { tab, stacks, about, amount, compares: true };
}

const { differences } = comparison, diffFlame = new Flame();
byId("about").textContent = `good: ${comparison.good} · bad: ${comparison.bad}`;
byId("verdict").textContent = differences.length
  ? `${differences.length === 1 ? "1 difference is" : `${differences.length} differences are`} beyond noise. Each gives the bad against the good.`
  : "No difference is beyond noise.";
byId("differences").append(...differences.map((each) =>
  element("li", "", each.function ? viewLink({ tab: each.graph, search: each.function, focus: "" }, byId("flame"), each.text) : each.text)));

const firstTab = (differences.find((each) => each.function) || { graph: comparedGraph("cpu").stacks.length ? "cpu" : "offcpu" }).graph;
followAddress(() => diffFlame.show(comparedGraph((viewed("tab") || firstTab) === "cpu" ? "cpu" : "offcpu")));

// The stacks for the flame graph, on a CPU or off it, of the selected time and thread.
import { viewed } from "./address.js";
import { endOf, overlap, within } from "./intervals.js";
import { counted, duration } from "./numbers.js";
import { WHOLE, clock, isOnPage, recording } from "./recording.js";
import { currentSelection, currentStory, currentView } from "./selection.js";
import { STACKS_REMARK } from "./stacks.js";
import { ACTIVITIES, RUNNING, idleSamples, isIdle, nameAt, threadLabel, threads } from "./threads.js";

/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./threads.js").Thread} Thread */
/** @typedef {import("./flame_tree.js").Weighed} Weighed */

/** Keeps each stack once. */
class Tally {
  constructor() {
    /** @type {Map<string, Weighed>} */
    this.byKey = new Map();
  }

  /** @param {Weighed} more */
  add(more) {
    const key = `${more.stack} ${more.leaf} ${more.root}`, known = this.byKey.get(key);
    if (known) known.weight += more.weight;
    else if (more.weight) this.byKey.set(key, more);
  }
}

/** @param {Thread[]} some @param {Interval} range @param {boolean} withIdle */
function onCpu(some, range, withIdle) {
  const tally = new Tally();
  for (const thread of some) {
    for (const { start, stack, weight } of within(thread.samples, range)) tally.add({ root: nameAt(thread, start).thread || "?", stack, weight });
  }
  for (const { stack, weight } of withIdle ? within(idleSamples, range) : []) tally.add({ root: "swapper", stack, weight });
  return [...tally.byKey.values()];
}

/** @param {Thread[]} some @param {Interval} range */
function offCpu(some, range) {
  const tally = new Tally(), leaves = ACTIVITIES.map(({ words }) => `[${words}]`);
  for (const thread of some) {
    const rootAt = (/** @type {Interval} */ time) => nameAt(thread, time.start).thread || "?";
    for (const segment of within(thread.segments, range)) {
      const { stack, site } = segment.wait || { stack: 0, site: "" };
      if (segment.activity !== RUNNING) tally.add({ root: rootAt(segment), stack, site, leaf: leaves[segment.activity], weight: overlap(segment, range) });
    }
    for (const sum of within(thread.sums, range)) {
      sum.shares.forEach((share, activity) => activity !== RUNNING && tally.add({ root: rootAt(sum), stack: 0, leaf: leaves[activity], weight: share * overlap(sum, range) }));
    }
  }
  return [...tally.byKey.values()];
}

/** The selection, or else what is in view. */
function followed() {
  const selected = viewed("everything") ? undefined : currentSelection(), time = selected && selected.time;
  const range = viewed("everything") ? WHOLE : time && time.length && isOnPage(time) ? time : currentView();
  const start = Math.max(range.start, 0);
  return { thread: selected && selected.thread, range: { start, length: Math.min(endOf(range), recording.length) - start } };
}

/** @returns {import("./flame.js").Graph} */
export function currentGraph() {
  const { thread, range } = followed(), story = currentStory(), withIdle = !!viewed("idle");
  const inStory = new Set(story ? story.steps.map((step) => step.mark.tid) : []);
  const some = thread ? [thread] : [...threads.values()].filter((each) => each.names.some((name) => name.isChosen));
  const matters = (/** @type {Thread} */ each) => !!thread || withIdle || inStory.has(each.tid) || !(nameAt(each, range.start).isRecorder || isIdle(each, range));
  const whose = (/** @type {string} */ all) => `${thread ? threadLabel(thread, range.start) : all}, in ${duration(range.length)} from ${clock(range.start, range.length / 1000)}. `;
  /** @type {Record<string, () => import("./flame.js").Graph>} */
  const graphs = {
    cpu() {
      const stacks = onCpu(some, range, withIdle && !thread), thinned = recording.samples_are_thinned ? "Some samples stand for several, so counts are estimates. " : "";
      const about = `${stacks.length ? "" : "No "}CPU samples of ${whose("all threads")}${thinned}${STACKS_REMARK}`;
      return { tab: "cpu", stacks, about, amount: (weight) => counted(weight, "sample") };
    },
    offcpu() {
      const stacks = offCpu(some.filter(matters), range);
      return { tab: "offcpu", stacks, about: `${stacks.length ? "Waits" : "No waits"} of ${whose(withIdle ? "all threads" : "the threads that were not idle")}${STACKS_REMARK}`, amount: duration };
    },
  };
  if (viewed("tab") === "cpu" || viewed("tab") === "offcpu") return graphs[viewed("tab")]();
  const { segment } = currentSelection() || { segment: undefined };
  const prefersWaits = segment ? segment.activity !== RUNNING : story && story.is_stall && !story.is_on_cpu;
  const [first, second] = prefersWaits ? [graphs.offcpu, graphs.cpu] : [graphs.cpu, graphs.offcpu], graph = first();
  return graph.stacks.length ? graph : [second(), graph].find((each) => each.stacks.length) || graph;
}

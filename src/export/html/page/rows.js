// Which rows the timeline has: the story's threads first, then CPUs, then the threads that were busy meanwhile.
import { byStart, endOf, firstAfter, overlap, within } from "./intervals.js";
import { count, counted } from "./numbers.js";
import { WHOLE, recording } from "./recording.js";
import { segmentId, viewAround } from "./selection.js";
import { RUNNABLE, RUNNING, cpus, isIdle, nameAt, threadLabel, threads, timeSpent } from "./threads.js";

/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./recording.js").Mark} Mark */
/** @typedef {import("./recording.js").Story} Story */
/** @typedef {import("./threads.js").Thread} Thread */
/** @typedef {import("./threads.js").Cpu} Cpu */
/**
 * @typedef {object} Row A thread's states, a CPU's runs, or some of a thread's marks.
 * @property {string} label
 * @property {string} role
 * @property {Thread} [thread]
 * @property {Cpu} [cpu]
 * @property {Mark[]} [marks]
 * @typedef {{name: string, label: string}} Fold
 */

const MARK_ROWS_MAX = 4, UNFOLDED_CPUS_MAX = 8;
const markIndex = new Map(recording.marks.map((mark, index) => [mark, index]));

/**
 * The longest get a row first, so what is left out is short.
 * @param {Thread} thread @param {Interval} range
 */
function stackMarks(thread, range) {
  /** @type {Mark[][]} */
  const stacked = [];
  const longestInRange = (/** @type {Mark} */ a, /** @type {Mark} */ b) => overlap(b, range) - overlap(a, range) || b.length - a.length;
  for (const mark of [...thread.marks].sort(longestInRange)) {
    let row = stacked.find((each) => (each[firstAfter(each, mark.start)] || { start: Infinity }).start >= endOf(mark));
    if (!row && stacked.length < MARK_ROWS_MAX) stacked.push((row = []));
    if (row) row.splice(firstAfter(row, mark.start), 0, mark);
  }
  return stacked;
}

/** @param {Story} story @param {number} index of a step */
export function roleOf(story, index) {
  if (!story.is_stall) return "";
  const tid = story.steps[index].mark.tid, isVictim = tid === story.steps[0].mark.tid;
  const isCulprit = story.has_culprit && tid === story.steps[story.steps.length - 1].mark.tid;
  return isVictim ? "victim" : isCulprit ? "culprit" : "chain";
}

/**
 * The CPUs on which these threads ran or waited to run, most used first.
 * @param {Thread[]} some @param {Interval} range
 */
function cpusOf(some, range) {
  const used = new Map();
  for (const thread of some) {
    for (const segment of within(thread.segments, range)) {
      if (segment.activity <= RUNNABLE) used.set(segment.cpu, (used.get(segment.cpu) || 0) + overlap(segment, range));
    }
  }
  return [...cpus.values()].filter((cpu) => used.has(cpu.id)).sort((a, b) => used.get(b.id) - used.get(a.id));
}

export class Rows {
  /** @param {Story | undefined} story */
  constructor(story) {
    const range = (this.range = story ? viewAround(story.mark) : WHOLE);
    this.time = story ? endOf(story.mark) : recording.length;
    /** @type {Map<Thread, string>} */
    this.roles = new Map();
    (story ? story.steps : []).forEach((step, index) => {
      const thread = threads.get(step.mark.tid || 0);
      if (story && thread) this.roles.set(thread, roleOf(story, index));
    });
    const others = [...threads.values()].filter((thread) => !this.roles.has(thread) && thread.names.some((name) => name.isChosen));
    const ran = new Map([...others, ...cpus.values()].map((lane) => [lane, timeSpent(lane, range)[RUNNING]]));
    const busiestFirst = (/** @type {Thread | Cpu} */ a, /** @type {Thread | Cpu} */ b) => Number(ran.get(b)) - Number(ran.get(a));
    const foldOf = (/** @type {Thread} */ thread) => (nameAt(thread, this.time).isRecorder ? "recorder" : isIdle(thread, range) ? "idle" : "");
    this.others = others.sort(busiestFirst).map((thread) => ({ thread, fold: foldOf(thread) }));
    const near = this.roles.size ? cpusOf([...this.roles.keys()], range) : [...cpus.values()].sort(busiestFirst);
    this.nearCpus = new Set(cpus.size > UNFOLDED_CPUS_MAX ? near.slice(0, UNFOLDED_CPUS_MAX) : cpus.values());
    /** @type {Map<Thread, Mark[][]>} */
    this.stacked = new Map();
  }

  /** @returns {Fold[]} */
  get folds() {
    const inFold = (/** @type {string} */ name) => this.others.filter((each) => each.fold === name).length;
    return [
      { name: "cpus", size: cpus.size - this.nearCpus.size, thing: "other CPU" },
      { name: "idle", size: inFold("idle"), thing: "idle thread" },
      { name: "recorder", size: inFold("recorder"), thing: "lookback thread" },
    ].filter((fold) => fold.size).map(({ name, size, thing }) => ({ name, label: counted(size, thing) }));
  }

  /** @param {Thread} thread @returns {Row[]} */
  ofThread(thread) {
    const stacked = this.stacked.get(thread) || stackMarks(thread, this.range);
    this.stacked.set(thread, stacked);
    const own = { label: threadLabel(thread, this.time), role: this.roles.get(thread) || "", thread };
    const leftOut = thread.marks.length - stacked.flat().length, remark = leftOut ? `  and ${count(leftOut)} more, not drawn` : "";
    return [own, ...stacked.map((marks, index) => ({ label: index === stacked.length - 1 ? remark : "", role: "", thread, marks }))];
  }

  /** @param {string[]} unfolded @param {Set<Thread | Cpu | undefined>} wanted even if they are folded @returns {Row[]} */
  list(unfolded, wanted) {
    const shownCpus = [...cpus.values()].filter((cpu) => this.nearCpus.has(cpu) || unfolded.includes("cpus") || wanted.has(cpu));
    const inFold = (/** @type {string} */ name) =>
      this.others.filter(({ thread, fold }) => fold === name && (!fold || unfolded.includes(fold) || wanted.has(thread))).map(({ thread }) => thread);
    return [
      ...[...this.roles.keys()].flatMap((thread) => this.ofThread(thread)),
      ...shownCpus.map((cpu) => ({ label: `CPU ${cpu.id}`, role: "", cpu })),
      ...["", "idle", "recorder"].flatMap(inFold).flatMap((thread) => this.ofThread(thread)),
    ];
  }
}

/**
 * What a row has within a time, each with its id for the address.
 * @param {Row} row @param {Interval} range
 */
export function itemsOfRow(row, range) {
  const lane = row.cpu || row.thread, sumId = row.cpu ? `cpu-sum:${row.cpu.id}` : `sum:${row.thread && row.thread.tid}`;
  if (row.marks || !lane) return within(row.marks || [], range).map((mark) => ({ start: mark.start, length: mark.length, id: `mark:${markIndex.get(mark)}` }));
  return [
    ...within(lane.segments, range).map((segment) => ({ start: segment.start, length: segment.length, id: segmentId(segment) })),
    ...within(lane.sums, range).map(({ start, length }) => ({ start, length, id: `${sumId}:${start}` })),
  ].sort(byStart);
}

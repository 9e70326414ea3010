// What each thread and CPU did. See html_lanes.c, html_waits.c and html_samples.c.
import { byStart, endOf, overlap, within } from "./intervals.js";
import { unpack } from "./numbers.js";
import { recording } from "./recording.js";
import { texts } from "./stacks.js";

/**
 * @typedef {Interval & {shares: number[]}} Sum Brief segments in a row, as the share of each activity.
 * @typedef {{stack: number, interruptStack: number, reason: string, site: string, peer: string, file: string,
 *   isForLock: boolean, wasSentAPacket: boolean}} Wait
 * @typedef {Interval & {thread: Thread, activity: number, context: number, cpu: number, other: number, wait?: Wait}} Segment
 *   Its CPU is -1 if that is not known. `other` is the thread that was running where a wait was ended.
 * @typedef {Interval & {stack: number, weight: number}} Sample
 * @typedef {{from: number, pid: number, thread: string, process: string, container: string, isChosen: boolean, isRecorder: boolean}} ThreadName
 * @typedef {{tid: number, names: ThreadName[], segments: Segment[], sums: Sum[], samples: Sample[], marks: Mark[]}} Thread
 * @typedef {{id: number, segments: Segment[], sums: Sum[]}} Cpu
 */
/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./recording.js").Mark} Mark */

export const RUNNING = 0, RUNNABLE = 1, SLEEPING = 2, BLOCKED = 3, IN_IO = 4;
// Their words begin with those of `lookback explain`.
export const ACTIVITIES = [
  { colour: "running", words: "running" },
  { colour: "runnable", words: "runnable" },
  { colour: "sleeping", words: "blocked, asleep" },
  { colour: "blocked", words: "blocked, uninterruptibly" },
  { colour: "io", words: "blocked, for I/O" },
  { colour: "stopped", words: "stopped" },
];
// By enum wake_context.
const WOKEN_BY = ["", "", "a soft interrupt", "an interrupt", "", "", "a timer", "a timer"], BY_A_TASK = 1;
// A thread is idle if it ran for less than the first share of the time, and was held up for less than the second.
const BUSY_SHARE = 0.01, HELD_UP_SHARE = 0.05;

/** @type {Wait[]} */
const waits = unpack(recording.waits, 8, ([stack, interruptStack, reason, site, peer, file, isForLock, wasSentAPacket]) => ({
  stack, interruptStack, reason: texts[reason], site: texts[site], peer: texts[peer], file: texts[file],
  isForLock: !!isForLock, wasSentAPacket: !!wasSentAPacket,
}));

/** @param {number[]} flat @returns {Sum[]} */
function sumsOf(flat) {
  let end = 0;
  return unpack(flat, 2 + ACTIVITIES.length, ([gap, length, ...shares]) =>
    ({ start: (end += gap + length) - length, length, shares: shares.map((share) => share / 1000) }));
}

/** @param {typeof recording.threads[0]} lane */
function threadOf(lane) {
  const names = unpack(lane.names, 7, ([from, pid, name, process, container, isChosen, isRecorder]) =>
    ({ from, pid, thread: texts[name], process: texts[process], container: texts[container], isChosen: !!isChosen, isRecorder: !!isRecorder }));
  /** @type {Thread} */
  const thread = { tid: lane.id, names, segments: [], sums: sumsOf(lane.sums), samples: [], marks: [] };
  let end = 0;
  thread.segments = unpack(lane.segments, 6, ([gap, length, code, cpu, other, wait]) =>
    ({ start: (end += gap + length) - length, length, thread, activity: code & 7, context: code >> 3, cpu: cpu - 1, other, wait: waits[wait - 1] }));
  return thread;
}

export const threads = new Map(recording.threads.map((lane) => [lane.id, threadOf(lane)]));
/** @type {Map<number, Cpu>} */
export const cpus = new Map([...recording.cpus].sort((a, b) => a.id - b.id).map(({ id, sums }) => [id, { id, segments: [], sums: sumsOf(sums) }]));
/**
 * Those of the idle task.
 * @type {Sample[]}
 */
export const idleSamples = [];

unpack(recording.samples, 4, ([start, tid, stack, weight]) => (threads.get(tid) || { samples: idleSamples }).samples.push({ start, length: 1, stack, weight }));
for (const mark of recording.marks) {
  const thread = threads.get(mark.tid || 0);
  if (thread) thread.marks.push(mark);
}
for (const thread of threads.values()) {
  thread.samples.sort(byStart);
  for (const segment of thread.segments) {
    const cpu = segment.activity === RUNNING && cpus.get(segment.cpu);
    if (cpu) cpu.segments.push(segment);
  }
}
for (const cpu of cpus.values()) cpu.segments.sort(byStart);

/** @param {Thread} thread @param {number} time */
export function nameAt(thread, time) {
  let index = thread.names.length - 1;
  while (index && thread.names[index].from > time) index--;
  return thread.names[index];
}

/**
 * "web › nginx › worker (77)", with its container and its process.
 * @param {Thread} thread @param {number} time
 */
export function threadLabel(thread, time) {
  const name = nameAt(thread, time);
  return [name.container, name.process !== name.thread && name.process, `${name.thread || "thread"} (${thread.tid})`].filter(Boolean).join(" › ");
}

/**
 * The thread that ended a wait. After an interrupt, the one that was running is only a bystander.
 * @param {Segment} wait
 */
export const wakerTid = (wait) => (wait.context === BY_A_TASK || (wait.wait && wait.wait.wasSentAPacket) ? wait.other : 0);

/**
 * Empty if it is not known.
 * @param {Segment} wait
 */
export function wakerText(wait) {
  const tid = wakerTid(wait), waker = threads.get(tid);
  if (!tid) return WOKEN_BY[wait.context] || "";
  return `${wait.context === BY_A_TASK ? "" : "a packet from "}${waker ? threadLabel(waker, endOf(wait)) : `thread ${tid}`}`;
}

/**
 * For each activity.
 * @param {Thread | Cpu} lane @param {Interval} range
 */
export function timeSpent(lane, range) {
  const spent = ACTIVITIES.map(() => 0);
  for (const segment of within(lane.segments, range)) spent[segment.activity] += overlap(segment, range);
  for (const sum of within(lane.sums, range)) sum.shares.forEach((share, activity) => (spent[activity] += share * overlap(sum, range)));
  return spent;
}

/**
 * Whether it did little but wait for work.
 * @param {Thread} thread @param {Interval} range
 */
export function isIdle(thread, range) {
  const spent = timeSpent(thread, range);
  let heldUp = spent[BLOCKED] + spent[IN_IO];
  for (const segment of within(thread.segments, range)) heldUp += segment.wait && segment.wait.isForLock ? overlap(segment, range) : 0;
  return spent[RUNNING] < BUSY_SHARE * range.length && heldUp < HELD_UP_SHARE * range.length &&
    !thread.marks.some((mark) => overlap(mark, range) >= HELD_UP_SHARE * range.length);
}

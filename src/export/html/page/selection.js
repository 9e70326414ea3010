// What the address says is in view: the story, the selected thing, and the time.
import { viewed } from "./address.js";
import { endOf, within } from "./intervals.js";
import { clamp } from "./numbers.js";
import { isOnPage, recording } from "./recording.js";
import { cpus, threads } from "./threads.js";

/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./recording.js").Mark} Mark */
/** @typedef {import("./threads.js").Thread} Thread */
/** @typedef {import("./threads.js").Segment} Segment */
/**
 * @typedef {object} Selected
 * @property {string} type
 * @property {Interval} [time] a thread has none
 * @property {Thread} [thread]
 * @property {import("./threads.js").Cpu} [cpu]
 * @property {Segment} [segment]
 * @property {import("./threads.js").Sum} [sum]
 * @property {Mark} [mark]
 * @property {import("./recording.js").Step} [step]
 */

const LEAST_VIEW_NS = 100, INSTANT_VIEW_NS = 2e8;
// The view may go on past the end by this part of its width, so that what happened last can be seen.
const ROOM_AFTER = 0.15;

/** @returns {import("./recording.js").Story | undefined} */
export const currentStory = () => recording.stories[Number(viewed("story"))] || recording.stories[0];

/** @param {Segment} segment @param {"state" | "wakeup"} [type] */
export const segmentId = (segment, type = "state") => `${type}:${segment.thread.tid}:${segment.start}`;

/**
 * A table's row knows less of its worst than the event does, if that is there.
 * @param {Mark} mark
 */
function fullest(mark) {
  const thread = threads.get(mark.tid || 0);
  const distance = (/** @type {Mark} */ other) => Math.abs(other.length - mark.length) + Math.abs(other.start - mark.start);
  const alike = (thread ? thread.marks : []).filter((other) => other.kind === mark.kind && distance(other) <= mark.length / 100);
  return alike.sort((a, b) => distance(a) - distance(b))[0] || mark;
}

/** @param {string} type @param {{mark: Mark}} [holder] @returns {Selected | undefined} */
function selectedMark(type, holder) {
  const mark = holder && (type === "worst" ? fullest(holder.mark) : holder.mark);
  return mark && { type, mark, time: mark, thread: threads.get(mark.tid || 0), cpu: mark.tid ? undefined : cpus.get(Number(mark.cpu)) };
}

/**
 * Undefined for an id that means nothing, as one in a typed address may.
 * @param {string} id @returns {Selected | undefined}
 */
export function resolve(id) {
  const [type, ...numbers] = id.split(":"), [first, start] = numbers.map(Number);
  const thread = threads.get(first), story = currentStory(), at = { start, length: 0 };
  const segment = thread && within(thread.segments, at)[0];
  const lane = type === "cpu-sum" ? cpus.get(first) : thread, sum = lane && within(lane.sums, at)[0];
  const step = story && story.steps[first];
  switch (type) {
    case "thread": return thread && { type, thread };
    case "state": return segment && { type, thread, segment, time: segment };
    case "wakeup": return segment && { type, thread, segment, time: { start: endOf(segment), length: 0 } };
    case "sum": return sum && { type, thread, sum, time: sum };
    case "cpu-sum": return sum && { type, cpu: cpus.get(first), sum, time: sum };
    case "mark": return selectedMark(type, recording.marks[first] && { mark: recording.marks[first] });
    case "worst": return selectedMark(type, recording.offenders[first]);
    case "example": return selectedMark(type, recording.examples[first]);
    case "step": return step && { ...selectedMark(type, step), type, step };
    case "story": return selectedMark(type, story);
    default: return undefined;
  }
}

export const currentSelection = () => resolve(viewed("selected"));

/** @param {Interval} wanted @returns {Interval} */
export function allowedView(wanted) {
  const length = Math.round(clamp(wanted.length, LEAST_VIEW_NS, recording.length / (1 - ROOM_AFTER)));
  return { start: Math.round(clamp(wanted.start, 0, recording.length - length * (1 - ROOM_AFTER))), length };
}

/**
 * With some room before it, and more after.
 * @param {Interval} time
 */
export function viewAround(time) {
  const start = Math.max(time.start, 0), length = Math.min(endOf(time), recording.length) - start;
  if (length > 0) return allowedView({ start: start - length * 0.1, length: length * 1.35 });
  return allowedView({ start: start - INSTANT_VIEW_NS * (1 - ROOM_AFTER), length: INSTANT_VIEW_NS });
}

export const WHOLE_VIEW = allowedView({ start: 0, length: recording.length * 1.03 });

/** What the address gives, or else what suits the selection or the story. */
export function currentView() {
  const start = Number(viewed("from")), length = Number(viewed("length"));
  if (length > 0 && Number.isFinite(start)) return allowedView({ start, length });
  const selected = currentSelection(), story = currentStory();
  const time = [selected && selected.time, story && story.mark].find((each) => each && isOnPage(each));
  return time ? viewAround(time) : WHOLE_VIEW;
}

/**
 * For navigate().
 * @param {Interval} view
 */
export function viewChanges(view) {
  const { start, length } = allowedView(view);
  return { from: `${start}`, length: `${length}` };
}

/**
 * Selects something and zooms to it.
 * @param {string} selected
 */
export const zoomTo = (selected) => ({ selected, from: "", length: "" });

/**
 * Selects something, and moves the view only if that moment is outside it.
 * @param {string} selected @param {number} moment
 */
export function stepTo(selected, moment) {
  const view = currentView(), isSeen = moment >= view.start && moment <= endOf(view);
  return { selected, ...viewChanges(isSeen ? view : { start: moment - view.length / 2, length: view.length }) };
}

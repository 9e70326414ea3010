// The recording, as html_data.c wrote it.
import { pageData } from "./dom.js";
import { clamp } from "./numbers.js";

/**
 * @typedef {import("./intervals.js").Interval} Interval
 * @typedef {{client: string, stages: string, outcome: string, upstream: string, usual_ns: number}} RequestFacts
 * @typedef {Interval & {kind: number, name: number, tid?: number, cpu?: number, stack?: number, open?: boolean,
 *   request?: RequestFacts}} Mark Something that was measured: a span, a request or another latency.
 * @typedef {Interval & {who: string, process: string, container: string, doing: string, function: string, source: string, ns: number,
 *   whole: boolean, mark: Mark}} Step One thread of a story. Its mark is the time in which it did that.
 * @typedef {{verdict: string, advice?: string, is_stall?: boolean, has_culprit?: boolean, is_on_cpu?: boolean,
 *   mark: Mark, steps: Step[]}} Story A stall, a crash or a CPU's last moment.
 * @typedef {{item: string, [member: string]: any}} Item As in described.c.
 * @typedef {object} Recording
 * @property {string | null} kernel
 * @property {number} events
 * @property {number} start_seconds
 * @property {number} start_ns within that second
 * @property {number} length
 * @property {number} wall_ms of its end
 * @property {Interval} known the time in which threads' states are
 * @property {Interval[]} windows the times that have every switch
 * @property {(Interval & {events: number, stream: string, cause: string})[]} gaps
 * @property {number} stalls_found
 * @property {Story[]} stories
 * @property {{mark: Mark, count: number, total_ns: number}[]} offenders
 * @property {{mark: Mark, of_service: boolean}[]} examples the longest of each histogram's bar
 * @property {Mark[]} marks
 * @property {number} marks_left_out
 * @property {number[]} samples
 * @property {boolean} samples_are_thinned
 * @property {{id: number, sums: number[]}[]} cpus
 * @property {{id: number, sums: number[], names: number[], segments: number[]}[]} threads
 * @property {number} threads_left_out
 * @property {number[]} waits
 * @property {Record<string, {measures: string, floor_ns: number}>} kinds
 * @property {Item[]} items
 */

/** @type {Recording} */
export const recording = pageData;

/** @type {Interval} */
export const WHOLE = { start: 0, length: recording.length };

/** @param {string} name @param {string} [kind] */
export const itemsOf = (name, kind) => recording.items.filter((each) => each.item === name && (!kind || each.kind === kind));

/**
 * As `lookback print` shows a time, to the digits that a step of that size needs.
 * @param {number} time @param {number} [step]
 */
export function clock(time, step = 1) {
  const ns = recording.start_ns + Math.round(time), seconds = Math.floor(ns / 1e9);
  const digits = `${ns - seconds * 1e9}`.padStart(9, "0").slice(0, clamp(9 - Math.floor(Math.log10(step)), 0, 9));
  return `${recording.start_seconds + seconds}${digits ? "." : ""}${digits}`;
}

/** @param {Interval} interval */
export const isOnPage = (interval) => interval.start <= recording.length && interval.start + interval.length >= 0;

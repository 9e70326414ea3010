// Words for what can be selected, which the tooltip and the panel share.
import { endOf } from "./intervals.js";
import { duration, percent } from "./numbers.js";
import { recording } from "./recording.js";
import { texts } from "./stacks.js";
import { ACTIVITIES, SLEEPING, threadLabel, wakerText } from "./threads.js";

/** @typedef {import("./selection.js").Selected} Selected */

/**
 * What touches an end of the history may have begun before it, or gone on after it.
 * @param {Selected} selected
 */
export function lengthText({ time, mark, segment }) {
  if (!time || !time.length) return "";
  const cuts = segment ? [segment.start <= recording.known.start && "start", endOf(segment) >= endOf(recording.known) && "end"].filter(Boolean) : [];
  if (cuts.length) return `at least ${duration(time.length)} (cut by the page's ${cuts.join(" and ")})`;
  return mark && mark.open ? `at least ${duration(time.length)} (it had not ended)` : duration(time.length);
}

/**
 * "running 3 ms (10%), …".
 * @param {number[]} spent by activity @param {number} whole
 */
export const spentText = (spent, whole) =>
  spent.map((ns, activity) => ns >= whole / 1000 && ns && `${ACTIVITIES[activity].words} ${duration(ns)} (${percent(ns, whole)})`).filter(Boolean).join("; ");

/** @param {Selected} selected */
export function titleOf({ type, thread, segment, sum, mark, step }) {
  if (step) return `${step.who}: ${step.doing}`;
  if (mark) return `${texts[mark.kind]} ${texts[mark.name]}`.trim();
  if (sum) return "summarised";
  if (segment) return type === "wakeup" ? "wake-up" : ACTIVITIES[segment.activity].words;
  return thread ? threadLabel(thread, recording.length) : "";
}

/** @param {Selected} selected */
export function tipOf(selected) {
  const { thread, cpu, segment, sum, time } = selected, wait = segment && segment.wait;
  const who = thread && time ? `${threadLabel(thread, time.start)}: ` : cpu ? `CPU ${cpu.id}: ` : "";
  const waker = segment && segment.activity >= SLEEPING && wakerText(segment);
  return [
    who + titleOf(selected), lengthText(selected), sum && spentText(sum.shares.map((share) => share * sum.length), sum.length),
    wait && wait.reason && `waiting for ${wait.reason}`, wait && wait.site && `in ${wait.site}`, waker && `woken by ${waker}`,
  ].filter(Boolean).join("\n");
}

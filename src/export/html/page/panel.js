// The panel beside the timeline: all that is known of the selected thing, and the ways on from it.
import { navigate, viewLink, viewed } from "./address.js";
import { lengthText, spentText, titleOf } from "./describe.js";
import { byId, element } from "./dom.js";
import { endOf, firstAfter, overlap, within } from "./intervals.js";
import { count, counted, duration } from "./numbers.js";
import { WHOLE, clock, isOnPage, recording } from "./recording.js";
import { currentSelection, currentStory, resolve, segmentId, stepTo, zoomTo } from "./selection.js";
import { STACKS_REMARK, framesOf, sourceOf, texts } from "./stacks.js";
import { ACTIVITIES, RUNNABLE, RUNNING, SLEEPING, cpus, nameAt, threadLabel, threads, timeSpent, wakerText, wakerTid } from "./threads.js";

/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./threads.js").Segment} Segment */
/** @typedef {import("./threads.js").Thread} Thread */
/** @typedef {[string, ...(Node | string | false | undefined)[]]} Fact A label and its values. It is left out if it has none. */

const LISTED_MAX = 3;
/** @type {Record<string, string>} */
const OUTCOMES = { answered: "answered", open: "not yet answered", given_up: "the client gave up", unanswered: "closed with no answer" };

/**
 * The view is looked at only when the link is followed.
 * @param {string} id @param {number} moment @param {string} text
 */
function stepLink(id, moment, text) {
  const link = viewLink(zoomTo(id), null, text);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(stepTo(id, moment));
    byId("panel").focus({ preventScroll: true });
  };
  return link;
}

/** @param {Segment | undefined} segment @param {Interval} [during] only its part within this counts @param {boolean} [namesThread] */
function segmentLink(segment, during, namesThread) {
  if (!segment) return undefined;
  const reason = segment.wait && segment.wait.reason;
  const what = namesThread ? threadLabel(segment.thread, segment.start) : `${ACTIVITIES[segment.activity].words}${reason ? `, on ${reason}` : ""}`;
  const length = during ? duration(overlap(segment, during)) : lengthText({ type: "state", segment, time: segment }).split(" (")[0];
  return stepLink(segmentId(segment), endOf(segment), `${what}: ${length}`);
}

/** @param {Segment[]} segments @param {Interval} time */
const longestIn = (segments, time) =>
  within(segments, time).filter((each) => overlap(each, time)).sort((a, b) => overlap(b, time) - overlap(a, time)).slice(0, LISTED_MAX);

/** @param {Segment} wait @returns {Fact} */
function wakerFact(wait) {
  const waker = threads.get(wakerTid(wait)), time = endOf(wait), text = wakerText(wait);
  const run = waker && within(waker.segments, { start: time, length: 0 })[0];
  return ["Woken by", waker ? stepLink(run ? segmentId(run) : `thread:${waker.tid}`, time, text) : text];
}

/** @param {Segment} segment @returns {Fact[]} */
function segmentFacts(segment) {
  const { thread, wait, activity } = segment, cpu = cpus.get(segment.cpu), index = firstAfter(thread.segments, segment.start);
  const [before, after] = [thread.segments[index - 1], thread.segments[index + 1]];
  // One of many short waits says little alone, as when a timer ends each try for a lock.
  const story = currentStory(), steps = story ? story.steps : [], step = steps.find(({ mark }) => mark.tid === thread.tid && overlap(mark, segment) > segment.length / 2);
  // Only as far back as nothing is missing in between.
  let last = index;
  while (last && endOf(thread.segments[last - 1]) === thread.segments[last].start && (last === index || thread.segments[last].activity < SLEEPING)) last--;
  const lastWait = activity < SLEEPING && thread.segments[last].activity >= SLEEPING ? thread.segments[last] : undefined;
  return [
    ["CPU", activity <= RUNNABLE && cpu && `${cpu.id}`],
    ["Waiting for", wait && wait.reason], ["Peer", wait && wait.peer], ["File", wait && wait.file], ["In", wait && wait.site],
    activity >= SLEEPING ? wakerFact(segment) : [""],
    ["In the stall", step && viewLink(zoomTo(`step:${steps.indexOf(step)}`), byId("panel"), step.doing)],
    ["Wake-up", activity >= SLEEPING && !!wakerText(segment) && stepLink(segmentId(segment, "wakeup"), endOf(segment), clock(endOf(segment)))],
    ["CPU held by", ...(activity === RUNNABLE && cpu ? longestIn(cpu.segments, segment) : []).map((run) => segmentLink(run, segment, true))],
    ["Last wait", lastWait !== before && segmentLink(lastWait)],
    ["Before", before && endOf(before) === segment.start && segmentLink(before)],
    ["After", after && after.start === endOf(segment) && segmentLink(after)],
  ];
}

/** @param {Segment} wait @returns {Fact[]} */
function wakeupFacts(wait) {
  const [next] = within(wait.thread.segments, { start: endOf(wait), length: 0 });
  return [wakerFact(wait), ["On CPU", wait.cpu >= 0 && `${wait.cpu}`], ["It ended", segmentLink(wait)], ["Then", segmentLink(next)]];
}

/** @param {import("./selection.js").Selected} selected @returns {Fact[]} */
function markFacts({ type, mark, step, thread }) {
  if (!mark) return [];
  const { request } = mark, kind = recording.kinds[texts[mark.kind]];
  return [
    ["Measures", kind && kind.measures],
    ["Why this", type === "example" && "It is the longest of its bar in this recording.",
      type === "worst" && "It is the longest of its row.",
      step && step.ns > mark.length * 1.01 && `It is the longest piece of the ${duration(step.ns)}.`,
      step && step.ns < mark.length * 0.99 && `It did that for ${duration(step.ns)} of this time.`],
    ["In", step && step.function + step.source],
    ["Client", request && request.client], ["Stages", request && request.stages.replace(/ us\b/g, " µs")], ["Upstream", request && request.upstream],
    ["Outcome", request && OUTCOMES[request.outcome]], ["Usually", request && !!request.usual_ns && `under ${duration(request.usual_ns)}`],
    ["CPU", mark.cpu !== undefined && `${mark.cpu}`],
    ["Its time", thread && spentText(timeSpent(thread, mark), overlap(mark, recording.known))],
    ["Longest", ...(thread ? longestIn(thread.segments, mark) : []).map((segment) => segmentLink(segment, mark))],
  ];
}

/** @param {import("./selection.js").Selected} selected @returns {Fact[]} */
function factsOf(selected) {
  const { type, thread, cpu, segment, sum, time } = selected, moment = time ? endOf(time) - 1 : recording.length;
  const name = thread && nameAt(thread, moment);
  return [
    ["Thread", thread && time && viewLink({ selected: `thread:${thread.tid}` }, byId("panel"), `${name && name.thread} (${thread.tid})`)],
    ["Process", name && !!name.pid && `${name.process} (${name.pid})`], ["Container", name && name.container], ["CPU", sum && cpu && `${cpu.id}`],
    [time && time.length ? "From" : "At", time && clock(time.start)], ["To", time && !!time.length && clock(endOf(time))],
    ["Length", lengthText(selected)],
    ["Note", time && !isOnPage(time) && "It lies outside the time of this page, so the timeline cannot show it.",
      time && isOnPage(time) && time.start < recording.known.start && "It began before the page does, and its shares are of the rest."],
    ["Its time", sum && spentText(sum.shares.map((share) => share * sum.length), sum.length), thread && !time && spentText(timeSpent(thread, WHOLE), recording.length)],
    ["For details", sum && `export with --from ${clock(sum.start)} --to ${clock(endOf(sum))}`],
    ...(!segment ? markFacts(selected) : type === "wakeup" ? wakeupFacts(segment) : segmentFacts(segment)),
  ];
}

/**
 * The stack that the thread had most often while it ran.
 * @param {Thread} thread @param {Interval} time
 */
function commonestStack(thread, time) {
  // The stacks of long runs come beside the samples, and serve only where there are none.
  const all = within(thread.samples, time), even = all.filter((each) => each.weight), samples = even.length ? even : all, seen = new Map();
  for (const { stack } of samples) seen.set(stack, (seen.get(stack) || 0) + 1);
  const [stack, times] = [...seen].sort((a, b) => b[1] - a[1])[0] || [0, 0];
  return { title: `Stack, ${times} of the ${count(samples.length)} taken`, stack };
}

/** @param {import("./selection.js").Selected} selected @returns {{title: string, stack?: number}} */
function stackOf({ type, thread, segment, mark, step, time }) {
  const story = currentStory();
  if (type === "story" && story && story.steps[0].mark.stack) return { title: "Stack", stack: story.steps[0].mark.stack };
  const [longest] = segment ? [segment] : thread && mark ? longestIn(thread.segments, mark) : [], wait = longest && longest.wait;
  if (type === "wakeup") return { title: "The interrupt's stack", stack: wait && wait.interruptStack };
  // A latency's own stack has only the kernel's frames.
  const own = mark && mark.stack, isFuller = !step && wait && framesOf(wait.stack).some((frame) => !frame.isKernel);
  if (own && !isFuller) return { title: "Stack", stack: own };
  if (longest && longest.activity !== RUNNING) return { title: segment ? "Stack" : "Stack of its longest wait", stack: wait && wait.stack };
  return thread && time ? commonestStack(thread, time) : { title: "" };
}

/** @param {import("./selection.js").Selected} selected */
function stackElements(selected) {
  const { title, stack } = stackOf(selected);
  if (!stack) return selected.type === "state" ? [element("p", "hint", "No stack was taken of it.")] : [];
  const frames = framesOf(stack), kernels = Math.max(0, frames.findIndex((frame) => !frame.isKernel));
  const lines = frames.map((frame) =>
    element("li", frame.isKernel ? "kernel" : "", frame.name, element("span", "", `${sourceOf(frame, true)}${frame.isInlined ? " [inlined]" : ""}${frame.isKernel ? " [kernel]" : ""}`)));
  // Folded, so that the program's own lines are in sight.
  const folded = kernels ? [element("details", "", element("summary", "", `${counted(kernels, "frame")} of the kernel's`), element("ol", "stack", ...lines.splice(0, kernels)))] : [];
  return [element("h4", "", title), ...folded, element("ol", "stack", ...lines), element("p", "hint", STACKS_REMARK)];
}

export function showPanel() {
  const selected = currentSelection() || resolve("story");
  if (!selected) return byId("panel").replaceChildren(element("p", "hint", "Select anything in the timeline to see its times, stack and waker."));
  const facts = factsOf(selected).flatMap(([label, ...all]) => {
    const values = /** @type {(Node | string)[]} */ (all.filter(Boolean));
    return values.length ? [element("dt", "", label), element("dd", "", ...values.map((value) => element("div", "", value)))] : [];
  });
  const canZoom = selected.time && selected.time.length && isOnPage(selected.time);
  const zoom = canZoom ? [element("p", "hint", viewLink(zoomTo(viewed("selected")), null, "Zoom to it"))] : [];
  byId("panel").scrollTop = 0;
  return byId("panel").replaceChildren(element("h3", "", titleOf(selected)), ...zoom, element("dl", "", ...facts), ...stackElements(selected));
}

// The top of the page: the verdict, its chain, and the other stalls.
import { viewLink } from "./address.js";
import { byId, element } from "./dom.js";
import { count, duration, percent } from "./numbers.js";
import { itemsOf, recording } from "./recording.js";
import { roleOf } from "./rows.js";
import { currentStory, zoomTo } from "./selection.js";
import { briefFramesOf, sourceOf } from "./stacks.js";

const CHAIN_FRAMES_MAX = 12, UNFOLDED_STEPS_MAX = 6, UNFOLDED_STORIES_MAX = 3;

export function showAbout() {
  const { hostname, reason } = itemsOf("snapshot")[0], { wall_ms: wall, kernel } = recording;
  const date = wall && new Date(wall).toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
  const parts = [hostname, kernel && `Linux ${kernel}`, date, `${count(recording.events)} events in ${duration(recording.length)}`, reason];
  byId("about").textContent = parts.filter(Boolean).join(" · ");
  document.title = ["lookback", reason].filter(Boolean).join(": ");
}

/** @param {import("./recording.js").Story} story @param {number} index */
function stepElement(story, index) {
  const step = story.steps[index], role = roleOf(story, index), frames = briefFramesOf(step.mark.stack);
  // From the function that the verdict would name, or else from the program's innermost.
  const own = frames.slice(Math.max(0, frames.findIndex((frame) => frame.name === step.function), frames.findIndex((frame) => !frame.isKernel)));
  const isBoth = role === "victim" && story.is_on_cpu && index === story.steps.length - 1;
  const badges = isBoth ? ["victim", "culprit"] : [role].filter((each) => each === "victim" || each === "culprit");
  const who = [step.container, !step.who.startsWith(`${step.process} (`) && step.process, step.who].filter(Boolean).join(" › ");
  const share = story.is_stall ? `, ${duration(step.ns)} (${percent(step.ns, story.mark.length)})` : "";
  return element("li", "",
    ...badges.map((badge) => element("span", `badge ${badge}`, badge)),
    viewLink(zoomTo(`step:${index}`), byId("timeline"), `${who}: ${step.doing}${share}`),
    element("code", "", own.slice(0, CHAIN_FRAMES_MAX).map((frame) => frame.name + sourceOf(frame)).join(" ← ")));
}

export function showStory() {
  const story = currentStory();
  const none = recording.stalls_found ? "The recording's stalls lie outside this selection." : "No stall was found in this recording.";
  byId("verdict").textContent = story ? story.verdict : none;
  byId("advice").textContent = story && story.advice ? `Next: ${story.advice}` : "";
  const steps = story ? story.steps.map((_, index) => Object.assign(stepElement(story, index), { value: index + 1 })) : [];
  if (steps.length > UNFOLDED_STEPS_MAX) {
    const middle = steps.splice(2, steps.length - 4);
    steps.splice(2, 0, element("li", "folded", element("details", "", element("summary", "", `${middle.length} more threads`), element("ol", "", ...middle))));
  }
  byId("chain").replaceChildren(...steps);
  byId("others").querySelectorAll("a").forEach((link, index) => link.setAttribute("aria-current", `${recording.stories[index] === story}`));
}

export function listStories() {
  const { stories } = recording, stalls = stories.filter((story) => story.is_stall).length;
  if (stories.length < 2) return;
  const links = stories.map((story, index) =>
    element("li", "", viewLink({ ...zoomTo(""), story: `${index}`, focus: "", tab: "" }, byId("verdict"), story.verdict)));
  const list = element("details", "", element("summary", "", `All ${stories.length} ${stalls === stories.length ? "stalls" : "findings"}`), element("ol", "", ...links));
  list.open = stalls < stories.length && stories.length <= UNFOLDED_STORIES_MAX;
  byId("others").append(list);
}

// Fills in a recording's page, and keeps its parts in step with the address.
import { followAddress, navigate, viewed } from "./address.js";
import { byId } from "./dom.js";
import { Flame } from "./flame.js";
import { showPanel } from "./panel.js";
import { showLosses, showProfiles } from "./profiles.js";
import { listStories, showAbout, showStory } from "./story.js";
import { Timeline } from "./timeline.js";
import { currentGraph } from "./where_time_went.js";

// The flame graph waits for a drag to pause.
const FLAME_DELAY_MS = 150;

/**
 * Calls it now, and whenever one of the keys changes.
 * @param {import("./address.js").ViewKey[]} keys @param {() => void} show
 */
function followKeys(keys, show) {
  let last = "";
  followAddress(() => {
    const now = JSON.stringify(keys.map(viewed));
    if (now !== last) show();
    last = now;
  });
}

const timeline = new Timeline(), flame = new Flame();
let flameTimer = 0;

showAbout();
listStories();
showProfiles();
showLosses();
followKeys(["story"], showStory);
followKeys(["story", "selected"], showPanel);
followKeys(["story", "selected", "unfolded", "from", "length"], () => timeline.update());
followKeys(["search", "focus"], () => flame.update());
followKeys(["story", "selected", "from", "length", "tab", "everything", "idle"], () => {
  clearTimeout(flameTimer);
  byId("flame").setAttribute("aria-busy", "true");
  flameTimer = setTimeout(() => {
    flame.show(currentGraph());
    byId("flame").setAttribute("aria-busy", "false");
  }, flameTimer ? FLAME_DELAY_MS : 0);
});
for (const key of /** @type {("everything" | "idle")[]} */ (["everything", "idle"])) {
  const box = /** @type {HTMLInputElement} */ (byId(key));
  box.onchange = () => navigate({ [key]: box.checked ? "1" : "" });
  followKeys([key], () => { box.checked = !!viewed(key); });
}
timeline.draw();

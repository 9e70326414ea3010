// Fills in the page.
/* global data, byId, element, duration, count, showTip, hideTip, Timeline, showFlame */

const OFFENDERS_SHOWN = 5, SERVICES_SHOWN = 12;
const items = (name, kind) => data.items.filter((each) => each.item === name && (!kind || each.kind === kind));
const timeline = new Timeline();

function showAbout() {
  const { hostname, reason } = items("snapshot")[0];
  const date = data.wall_ms && new Date(data.wall_ms).toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
  const parts = [hostname, data.kernel && `Linux ${data.kernel}`, date, `${count(data.events)} events in ${duration(data.length_ns)}`, reason];
  byId("about").textContent = parts.filter(Boolean).join(" · ");
  document.title = ["lookback", reason].filter(Boolean).join(": ");
}

function showStall(stall) {
  const none = data.stalls_found ? "The recording's stalls lie outside this selection." : "No stall was found in this recording.";
  byId("verdict").textContent = stall ? stall.verdict : data.endings[0] || none;
  byId("advice").textContent = stall ? `Next: ${stall.advice}` : "";
  const steps = (stall ? stall.chain : []).map((step) => element("li", "", step.who, element("code", "", step.stack.join(" ← "))));
  byId("chain").replaceChildren(...steps);
  byId("to-stall").hidden = !stall;
  timeline.open(stall);
}

function showOthers() {
  byId("others").append(...data.endings.slice(data.stalls.length ? 0 : 1).map((text) => element("p", "", text)));
  if (data.stalls.length < 2) return;
  const buttons = data.stalls.map((stall) => Object.assign(element("button", "", stall.verdict), { onclick: () => showStall(stall) }));
  byId("others").append(element("details", "", element("summary", "", `All ${buttons.length} stalls`), ...buttons));
}

// Heights are logarithmic, so that one slow case shows beside a million quick ones.
function histogram(buckets) {
  const counts = new Map(buckets.map((each) => [Math.round(Math.log2(each.from_ns || 1)), each.count]));
  const first = Math.min(...counts.keys()), last = Math.max(...counts.keys()), most = Math.max(...counts.values());
  const bars = element("div", "bars");
  for (let bucket = first; bucket <= last; bucket++) {
    const bar = element("div", ""), number = counts.get(bucket) || 0;
    bar.style.height = `${(100 * Math.log1p(number)) / Math.log1p(most)}%`;
    bar.onpointermove = (event) => showTip(event, `${count(number)} from ${duration(2 ** bucket)} to ${duration(2 ** (bucket + 1))}`);
    bar.onpointerleave = hideTip;
    bars.append(bar);
  }
  const ends = [duration(2 ** first), "counts on a logarithmic scale", duration(2 ** (last + 1))];
  return [bars, element("div", "ends hint", ...ends.map((text) => element("span", "", text)))];
}

// Each is the upper end of a bucket.
function percentiles(buckets) {
  const total = buckets.reduce((sum, each) => sum + each.count, 0);
  const bound = (share) => {
    let seen = 0;
    return duration(2 * (buckets.find((each) => (seen += each.count) >= share * total).from_ns || 1));
  };
  return element("p", "hint", total ? `Half took under ${bound(0.5)}, 99% under ${bound(0.99)}, and all under ${bound(1)}.` : "");
}

function showProfiles() {
  const row = (tag, cells) => element("tr", "", ...cells.map((text) => element(tag, "", text)));
  for (const profile of items("profile").filter((each) => each.count)) {
    const worst = items("offender", profile.kind).slice(0, OFFENDERS_SHOWN)
      .map((each) => row("td", [each.key || "?", duration(each.max_ns), count(each.count), duration(each.total_ns)]));
    const table = worst.length ? [element("table", "", row("th", ["Worst offenders", "Longest", "Count", "Total"]), ...worst)] : [];
    const kind = data.kinds[profile.kind] || {};
    if (kind.floor_ns && worst.length) table.push(element("p", "hint", `Rows leave out those under ${duration(kind.floor_ns)}.`));
    const title = element("h3", "", `${profile.kind} `, element("span", "hint", kind.measures || ""));
    const sum = element("p", "hint", `${count(profile.count)} of them add up to ${duration(profile.total_ns)}.`);
    const buckets = items("histogram", profile.kind);
    byId("profiles").append(element("div", "card", title, sum, percentiles(buckets), ...histogram(buckets), ...table));
  }
  for (const service of items("service", "request").slice(0, SERVICES_SHOWN)) {
    const remarks = [`${count(service.count)} request${service.count === 1 ? "" : "s"}`, service.usual_ns && `usually under ${duration(service.usual_ns)}`, service.held && `${count(service.held)} held back`];
    const title = element("h3", "", `${service.key} `, element("span", "hint", remarks.filter(Boolean).join(", ")));
    const buckets = items("service_histogram", service.kind).filter((each) => each.key === service.key);
    byId("profiles").append(element("div", "card", title, percentiles(buckets), ...histogram(buckets)));
  }
  if (!byId("profiles").children.length) byId("profiles").append(element("p", "hint", "None were measured."));
}

function showLosses() {
  const lines = [
    ...items("stream").map((each) => `${each.stream}: ${count(each.lost)} events lost, and ${count(each.overwritten)} overwritten` +
      (each.overwritten ? `; complete from ${(each.complete_from_ns / 1e9).toFixed(3)}` : "")),
    ...data.gaps.map(([start, length, events, stream, cause]) =>
      `${stream}: ${count(events)} events ${cause} within ${duration(length)} from ${timeline.clock(start, 1e3)}`),
    ...items("note").map((each) => each.text),
  ];
  byId("losses").append(...(lines.length ? lines : ["Nothing was lost."]).map((line) => element("li", "", line)));
}

showAbout();
showStall(data.stalls[0]);
showOthers();
showProfiles();
showLosses();
showFlame(data.cpu.length || !data.offcpu.length ? "cpu" : "offcpu");
for (const kind of ["cpu", "offcpu"]) byId(`show-${kind}`).onclick = () => showFlame(kind);

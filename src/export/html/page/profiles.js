// The latencies' histograms and worst offenders, each of which leads to its moment; and the losses.
import { viewLink } from "./address.js";
import { byId, element, tableRow } from "./dom.js";
import { count, counted, duration } from "./numbers.js";
import { clock, isOnPage, itemsOf, recording } from "./recording.js";
import { viewAround, viewChanges, zoomTo } from "./selection.js";
import { texts } from "./stacks.js";

/** @typedef {import("./recording.js").Item} Item */

const SERVICES_SHOWN = 12;
const bucketOf = (/** @type {number} */ ns) => Math.max(Math.floor(ns), 1).toString(2).length - 1;

/**
 * The id of one that is in a bar, or nothing.
 * @param {string} kind @param {string} service @param {number} bucket
 */
function exampleOf(kind, service, bucket) {
  const fits = (/** @type {import("./recording.js").Mark} */ mark) =>
    texts[mark.kind] === kind && (!service || texts[mark.name] === service) && bucketOf(mark.length) === bucket;
  const example = recording.examples.findIndex((each) => each.of_service === !!service && fits(each.mark));
  const worst = recording.offenders.findIndex((each) => fits(each.mark));
  return example >= 0 ? `example:${example}` : worst >= 0 ? `worst:${worst}` : "";
}

/**
 * Heights are logarithmic, so that one slow case shows beside a million quick ones.
 * @param {Item[]} buckets @param {string} kind @param {string} service
 */
function histogram(buckets, kind, service) {
  const counts = new Map(buckets.map((each) => [bucketOf(each.from_ns), each.count]));
  const first = Math.min(...counts.keys()), last = Math.max(...counts.keys()), most = Math.max(...counts.values());
  const bars = element("div", "bars");
  for (let bucket = first; bucket <= last; bucket++) {
    const number = counts.get(bucket) || 0, id = number && exampleOf(kind, service, bucket), fill = element("i", "");
    fill.style.height = `${number && Math.max((100 * Math.log1p(number)) / Math.log1p(most), 6)}%`;
    const bar = id ? viewLink(zoomTo(id), byId("timeline"), fill) : element("span", "", fill);
    bar.title = `${count(number)} from ${duration(2 ** bucket)} to ${duration(2 ** (bucket + 1))}${id || !number ? "" : ". The recording has none of them singly."}`;
    bars.append(bar);
  }
  const ends = [duration(2 ** first), "counts on a logarithmic scale", duration(2 ** (last + 1))];
  return [bars, element("div", "ends hint", ...ends.map((text) => element("span", "", text)))];
}

/**
 * Each is the upper end of a bucket.
 * @param {Item[]} buckets
 */
function percentiles(buckets) {
  const total = buckets.reduce((sum, each) => sum + each.count, 0);
  const bound = (/** @type {number} */ share) => {
    let seen = 0;
    return duration(2 * (/** @type {Item} */ (buckets.find((each) => (seen += each.count) >= share * total)).from_ns || 1));
  };
  return element("p", "hint", total ? `Half took under ${bound(0.5)}, 99% under ${bound(0.99)}, and all under ${bound(1)}.` : "");
}

/** @param {string} kind */
function offenderTable(kind) {
  const rows = recording.offenders.flatMap(({ mark, count: times, total_ns: total }, index) => {
    const link = (/** @type {string} */ text) => viewLink(zoomTo(`worst:${index}`), byId("timeline"), text);
    const longest = `${duration(mark.length)}${isOnPage(mark) ? "" : " *"}`;
    return texts[mark.kind] === kind ? [{ mark, row: tableRow("td", [link(texts[mark.name] || "?"), `${mark.tid || ""}`, longest, count(times), duration(total)]) }] : [];
  });
  const floor = recording.kinds[kind].floor_ns;
  const remarks = [floor && `Rows leave out those under ${duration(floor)}.`, rows.some(({ mark }) => !isOnPage(mark)) && "* lies outside the page's time."];
  const table = element("table", "", tableRow("th", ["Worst offenders", "Thread", "Longest", "Count", "Total"]), ...rows.map(({ row }) => row));
  return rows.length ? [table, element("p", "hint", remarks.filter(Boolean).join(" "))] : [];
}

export function showProfiles() {
  for (const profile of itemsOf("profile").filter((each) => each.count)) {
    const { kind } = profile, buckets = itemsOf("histogram", kind);
    const title = element("h3", "", `${kind} `, element("span", "hint", recording.kinds[kind].measures));
    const sum = element("p", "hint", `${count(profile.count)} in all, which took ${duration(profile.total_ns)}.`);
    byId("profiles").append(element("div", "card", title, sum, percentiles(buckets), ...histogram(buckets, kind, ""), ...offenderTable(kind)));
  }
  for (const service of itemsOf("service", "request").slice(0, SERVICES_SHOWN)) {
    const remarks = [counted(service.count, "request"), service.usual_ns && `lately under ${duration(service.usual_ns)}`, service.held && `${count(service.held)} held back`];
    const title = element("h3", "", `${service.key} `, element("span", "hint", remarks.filter(Boolean).join(", ")));
    const buckets = itemsOf("service_histogram", service.kind).filter((each) => each.key === service.key);
    byId("profiles").append(element("div", "card", title, percentiles(buckets), ...histogram(buckets, service.kind, service.key)));
  }
  if (!byId("profiles").children.length) byId("profiles").append(element("p", "hint", "None were measured."));
}

export function showLosses() {
  const lines = [
    ...itemsOf("stream").map((each) => `${each.stream}: ${count(each.lost)} events lost, and ${count(each.overwritten)} overwritten` +
      (each.overwritten ? `; complete from ${(each.complete_from_ns / 1e9).toFixed(3)}` : "")),
    ...recording.gaps.map((gap) => viewLink({ selected: "", ...viewChanges(viewAround(gap)) }, byId("timeline"),
      `${gap.stream}: ${count(gap.events)} events ${gap.cause} within ${duration(gap.length)} from ${clock(gap.start, 1e3)}`)),
    ...itemsOf("note").map((each) => each.text),
  ];
  byId("losses").append(...(lines.length ? lines : ["Nothing was lost."]).map((line) => element("li", "", line)));
}

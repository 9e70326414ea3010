// The timeline's answers to the mouse and the keyboard.
import { navigate, viewed } from "./address.js";
import { tipOf } from "./describe.js";
import { button, byId, element, hideTip, showTip } from "./dom.js";
import { endOf } from "./intervals.js";
import { clamp, counted, duration, percent } from "./numbers.js";
import { AXIS, Painter, ROW, rowHolds, summarised } from "./painter.js";
import { WHOLE, clock, recording } from "./recording.js";
import { Rows, itemsOfRow } from "./rows.js";
import { WHOLE_VIEW, currentSelection, currentStory, currentView, resolve, segmentId, stepTo, viewChanges, zoomTo } from "./selection.js";
import { ACTIVITIES, SLEEPING, threads, wakerTid } from "./threads.js";

const DRAG_LEAST_PX = 4, NEAR_PX = 3;

function showLegend() {
  const entries = [
    ...ACTIVITIES, { colour: "span", words: "a span, request or latency" }, { colour: "path", words: "the chain" },
    ...(summarised.length ? [{ colour: "summary", words: "summarised" }] : []), { colour: "unknown", words: "outside the page" },
  ];
  for (const { colour, words } of entries) {
    const swatch = element("i", "");
    swatch.style.background = `var(--${colour})`;
    byId("legend").append(element("span", "", swatch, words));
  }
  const { known, marks_left_out: marks, threads_left_out: quiet } = recording;
  const share = percent(summarised.reduce((sum, part) => sum + part.length, 0), recording.length);
  byId("summarised").textContent = [
    summarised.length ? `Summarised: ${share} of the time, in which brief runs and waits show only as their shares. Export with --from and --to for all of them.` : "Nothing is summarised.",
    known.start && `Before ${clock(known.start, 1e6)} some CPUs' switches had been overwritten, so none are drawn.`,
    marks && `${counted(marks, "short span or request")} left out.`,
    quiet && `${counted(quiet, "quiet thread")} shown only in part.`,
  ].filter(Boolean).join(" ");
}

export class Timeline {
  constructor() {
    this.box = byId("timeline");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    this.story = currentStory();
    this.all = new Rows(this.story);
    /** @type {import("./rows.js").Row[]} */
    this.rows = [];
    /** Folded lanes that have been visited stay, so that rows do not jump. */
    this.visited = new Set();
    this.layout = "?";
    /** The row that the keyboard is in. */
    this.cursor = -1;
    this.frame = 0;
    /** @type {{x: number, view: import("./intervals.js").Interval, moves: boolean} | undefined} */
    this.grip = undefined;
    this.painter = this.newPainter();
    showLegend();
    this.listen();
  }

  newPainter() {
    const { rows, story } = this;
    return new Painter(this.canvas, { view: currentView(), rows, roles: this.all.roles, scrolled: this.box.scrollTop, story, selected: currentSelection() });
  }

  /** Follows the address. */
  update() {
    const view = currentView(), layout = ["story", "selected", "unfolded"].map((key) => viewed(/** @type {"story"} */ (key))).join();
    if (layout !== this.layout) this.layOut();
    this.layout = layout;
    byId("range").textContent = `Showing ${duration(view.length)} from ${clock(view.start, view.length / 1000)}.`;
    this.redraw();
  }

  layOut() {
    const selected = currentSelection(), unfolded = viewed("unfolded").split(" ").filter(Boolean);
    if (currentStory() !== this.story) {
      this.all = new Rows((this.story = currentStory()));
      this.visited.clear();
      this.box.scrollTop = 0;
    }
    const { thread, cpu, segment } = selected || { thread: undefined, cpu: undefined, segment: undefined };
    for (const lane of [thread, cpu, segment && segment.activity >= SLEEPING && threads.get(wakerTid(segment))]) this.visited.add(lane);
    this.rows = this.all.list(unfolded, this.visited);
    byId("rows").style.height = `${AXIS + this.rows.length * ROW + 2}px`;
    byId("to-stall").hidden = !this.story;
    const focused = [...byId("folds").children].indexOf(/** @type {Element} */ (document.activeElement));
    const buttons = this.all.folds.map(({ name, label }) => {
      const isOpen = unfolded.includes(name), others = unfolded.filter((each) => each !== name);
      return button(`${isOpen ? "Hide" : "Show"} ${label}`, () => navigate({ unfolded: (isOpen ? others : [...others, name]).join(" ") }));
    });
    byId("folds").replaceChildren(...buttons);
    if (buttons[focused]) buttons[focused].focus();
    const holds = (/** @type {import("./rows.js").Row} */ row) => !!selected && !!row && rowHolds(this.rows, row, selected);
    if (!holds(this.rows[this.cursor])) {
      const own = this.rows.findIndex((row) => !row.cpu && holds(row));
      this.cursor = own >= 0 ? own : this.rows.findIndex(holds);
    }
    const top = this.cursor * ROW;
    if (this.cursor >= 0) this.box.scrollTop = clamp(this.box.scrollTop, top + AXIS + ROW + 2 - this.box.clientHeight, top);
  }

  /** At most once for each picture that the screen shows. */
  redraw() {
    hideTip();
    this.frame = this.frame || requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    this.canvas.style.height = `${this.box.clientHeight}px`;
    this.painter = this.newPainter();
    this.painter.paint();
  }

  /** @param {number} factor @param {string} gesture @param {number} [around] the time that stays in its place */
  zoom(factor, gesture, around) {
    const view = currentView(), selected = currentSelection(), time = selected && selected.time;
    const middle = time && endOf(time) >= view.start && time.start <= endOf(view) ? time : view;
    const fixed = around === undefined ? clamp(middle.start + middle.length / 2, view.start, endOf(view)) : around;
    navigate(viewChanges({ start: fixed - (fixed - view.start) * factor, length: view.length * factor }), gesture);
  }

  /** @param {number} widths */
  pan(widths) {
    const view = currentView();
    navigate(viewChanges({ start: view.start + widths * view.length, length: view.length }), "pan");
  }

  /**
   * The id of what lies at a point, or of what is very near.
   * @param {{offsetX: number, offsetY: number}} point
   */
  idAt({ offsetX: x, offsetY: y }) {
    const { painter } = this, row = this.rows[painter.rowAt(y)], time = painter.timeAt(x), near = NEAR_PX / painter.scale;
    if (!row || x < painter.gutter) return row && row.thread ? `thread:${row.thread.tid}` : "";
    const arrow = painter.arrows.find((each) => Math.abs(each.x - x) <= NEAR_PX && (y - each.tail) * (y - each.tip) <= 0);
    if (arrow) return segmentId(arrow.wait, "wakeup");
    const [item] = [...itemsOfRow(row, { start: time, length: 0 }), ...itemsOfRow(row, { start: time - near, length: 2 * near })];
    return item ? item.id : "";
  }

  /**
   * Selects the longest thing near the selected moment in another row.
   * @param {number} step
   */
  moveRow(step) {
    const view = currentView(), selected = currentSelection(), time = (selected && selected.time) || view;
    const moment = clamp(time.start + time.length / 2, view.start, endOf(view));
    const distance = (/** @type {import("./intervals.js").Interval} */ item) => Math.max(item.start - moment, moment - endOf(item));
    for (let index = this.cursor < 0 ? 0 : this.cursor + step; this.rows[index]; index += step) {
      const row = this.rows[index], [item] = itemsOfRow(row, view).sort((a, b) => distance(a) - distance(b));
      if (!item && (row.marks || !row.thread)) continue;
      this.cursor = index;
      navigate({ ...viewChanges(view), selected: item ? item.id : `thread:${row.thread && row.thread.tid}` }, "keys");
      return;
    }
  }

  /**
   * Selects the next or the last thing in the row.
   * @param {number} step
   */
  moveAlong(step) {
    const selected = currentSelection(), row = this.rows[this.cursor];
    if (!selected || !selected.time || !row) return this.pan(step / 5);
    const { start } = selected.time, items = itemsOfRow(row, WHOLE);
    const item = step > 0 ? items.find((each) => each.start >= start + Number(selected.type !== "wakeup")) : items.reverse().find((each) => each.start < start);
    return item && navigate(stepTo(item.id, step > 0 ? item.start : endOf(item)), "keys");
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowUp: () => this.moveRow(-1),
      ArrowDown: () => this.moveRow(1),
      ArrowLeft: () => (event.shiftKey ? this.pan(-0.2) : this.moveAlong(-1)),
      ArrowRight: () => (event.shiftKey ? this.pan(0.2) : this.moveAlong(1)),
      "+": () => this.zoom(0.5, "zoom"),
      "=": () => this.zoom(0.5, "zoom"),
      "-": () => this.zoom(2, "zoom"),
      Enter: () => navigate(zoomTo(viewed("selected"))),
      Escape: () => navigate({ ...viewChanges(currentView()), selected: "" }),
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {PointerEvent} event */
  onMove(event) {
    const { grip } = this;
    if (grip && (grip.moves = grip.moves || Math.abs(event.clientX - grip.x) >= DRAG_LEAST_PX)) {
      navigate(viewChanges({ start: grip.view.start + (grip.x - event.clientX) / this.painter.scale, length: grip.view.length }), "drag");
      return;
    }
    const under = resolve(this.idAt(event));
    if (under) showTip(event, tipOf(under));
    else hideTip();
  }

  listen() {
    const { canvas } = this;
    byId("to-stall").onclick = () => navigate(zoomTo(""));
    byId("to-all").onclick = () => navigate(viewChanges(WHOLE_VIEW));
    byId("zoom-in").onclick = () => this.zoom(0.5, "");
    byId("zoom-out").onclick = () => this.zoom(2, "");
    canvas.ondblclick = (event) => this.zoom(event.shiftKey ? 3 : 1 / 3, "click", this.painter.timeAt(event.offsetX));
    canvas.addEventListener("wheel", (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      if (zooms) this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 150), "zoom", this.painter.timeAt(event.offsetX));
      else this.pan(event.deltaX / canvas.clientWidth);
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      this.grip = { x: event.clientX, view: currentView(), moves: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = (event) => {
      if (!this.grip || this.grip.moves) return;
      this.cursor = this.painter.rowAt(event.offsetY);
      navigate({ ...viewChanges(currentView()), selected: this.idAt(event) }, event.detail > 1 ? "click" : "");
    };
    canvas.onlostpointercapture = () => { this.grip = undefined; };
    canvas.onpointerleave = hideTip;
    canvas.onpointermove = (event) => this.onMove(event);
    this.box.onkeydown = (event) => this.onKey(event);
    this.box.onscroll = () => this.redraw();
    addEventListener("scroll", hideTip);
    addEventListener("resize", () => this.redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }
}

// Draws the rows of the timeline that are in sight.
import { endOf, overlap, within } from "./intervals.js";
import { clamp } from "./numbers.js";
import { clock, recording } from "./recording.js";
import { texts } from "./stacks.js";
import { ACTIVITIES, RUNNING, SLEEPING, cpus, nameAt, threads, wakerTid } from "./threads.js";

/** @typedef {import("./intervals.js").Interval} Interval */
/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("./threads.js").Thread} Thread */
/** @typedef {{wait: import("./threads.js").Segment, x: number, tail: number, tip: number}} Arrow */
/**
 * @typedef {object} Scene
 * @property {Interval} view
 * @property {Row[]} rows
 * @property {Map<Thread, string>} roles
 * @property {number} scrolled in pixels
 * @property {import("./recording.js").Story | undefined} story
 * @property {import("./selection.js").Selected | undefined} selected
 */

export const AXIS = 24, ROW = 20;
const BAR = ROW - 4, ARROWS_MAX = 60, TICK_LEAST_PX = 110, LABEL_LEAST_PX = 30;

/**
 * The times in which brief segments are summed up.
 * @type {Interval[]}
 */
export const summarised = [];
if ([...threads.values(), ...cpus.values()].some((lane) => lane.sums.length)) {
  let start = recording.known.start;
  for (const window of [...recording.windows, { start: endOf(recording.known), length: 0 }]) {
    if (window.start > start) summarised.push({ start, length: window.start - start });
    start = Math.max(start, endOf(window));
  }
}

export class Painter {
  /** @param {HTMLCanvasElement} canvas @param {Scene} scene */
  constructor(canvas, scene) {
    this.scene = scene;
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    this.gutter = Math.round(clamp(this.width / 3.6, 150, 280));
    this.scale = Math.max(this.width - this.gutter, 1) / scene.view.length;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.style = getComputedStyle(canvas);
    /** @type {Record<string, string>} */
    this.colours = {};
    /** @type {Map<Thread | undefined, number>} */
    this.rowOfThread = new Map();
    scene.rows.forEach((row, index) => row.thread && !row.marks && this.rowOfThread.set(row.thread, index));
    /** @type {Arrow[]} */
    this.arrows = [];
  }

  /** @param {string} name */
  colour(name) { return this.colours[name] || (this.colours[name] = this.style.getPropertyValue(`--${name}`)); }
  /** @param {number} time */
  x(time) { return clamp(this.gutter + (time - this.scene.view.start) * this.scale, this.gutter - 8, this.width + 8); }
  /** @param {number} x */
  timeAt(x) { return this.scene.view.start + Math.max(x - this.gutter, 0) / this.scale; }
  /**
   * The top of a row.
   * @param {number} index
   */
  y(index) { return AXIS + index * ROW - this.scene.scrolled; }
  /** @param {number} y */
  rowAt(y) { return y < AXIS ? -1 : Math.floor((y - AXIS + this.scene.scrolled) / ROW); }

  paint() {
    const { pen, scene } = this, { canvas } = pen;
    const [width, height] = [this.width, this.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const first = this.rowAt(AXIS), inSight = scene.rows.slice(first, this.rowAt(this.height) + 1);
    this.clipped(this.gutter, 0, () => this.backdrop());
    this.clipped(0, AXIS, () => inSight.forEach((row, index) => this.label(row, this.y(first + index))));
    this.clipped(this.gutter, AXIS, () => {
      inSight.forEach((row, index) => this.row(row, this.y(first + index)));
      if (scene.story && scene.story.is_stall) this.path(scene.story.steps);
      this.wakeups(inSight);
      inSight.forEach((row, index) => this.outline(row, this.y(first + index)));
    });
  }

  /** @param {number} left @param {number} top @param {() => void} draw */
  clipped(left, top, draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(left, top, this.width - left, this.height - top);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  /** @param {Interval} time @param {number} top @param {number} height @param {string} colour @param {() => string} [text] */
  box(time, top, height, colour, text) {
    const left = this.x(time.start), width = this.x(endOf(time)) - left;
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, width, height);
    const inset = Math.max(left, this.gutter) + 4;
    if (text && width > LABEL_LEAST_PX) this.write(text(), inset, top + height / 2 + 0.5, left + width - inset - 2);
  }

  /** @param {string} text @param {number} left @param {number} middle @param {number} room @param {string} [colour] */
  write(text, left, middle, room, colour = "text") {
    const needed = this.pen.measureText(text).width;
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillText(needed <= room ? text : `${text.slice(0, Math.max(0, Math.floor((text.length * room) / needed) - 2))}…`, left, middle, room);
  }

  backdrop() {
    const { view, story } = this.scene, { known } = recording, pixel = 1 / this.scale;
    for (const part of within(summarised, view)) this.box(part, AXIS - 4, this.height, this.colour("summary"));
    for (const part of [{ start: 0, length: known.start }, { start: endOf(known), length: view.length }]) {
      this.box(part, AXIS - 4, this.height, this.colour("unknown"));
    }
    if (story) this.box({ start: story.mark.start, length: Math.max(story.mark.length, 2 * pixel) }, AXIS - 4, this.height, this.colour(story.mark.length ? "stall" : "culprit"));
    for (const gap of recording.gaps) this.box({ start: gap.start, length: Math.max(gap.length, pixel) }, AXIS - 6, 3, this.colour("blocked"));
    const least = TICK_LEAST_PX * pixel, power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max(1, Number([1, 2, 5, 10].find((each) => each * power >= least)) * power);
    const offset = (((recording.start_seconds % 1e6) * 1e9 + recording.start_ns) % step + view.start) % step;
    for (let time = view.start + step - offset; time < endOf(view); time += step) {
      this.box({ start: time, length: pixel }, 4, this.height, this.colour("line"));
      this.write(clock(time, step), this.x(time) + 4, 9, step * this.scale - 8, "faint");
    }
  }

  /**
   * A name that is too long loses its container and process first, and never its id.
   * @param {Row} row @param {number} top
   */
  label(row, top) {
    const { pen } = this, { selected } = this.scene, middle = top + ROW / 2;
    if (selected && row.thread && row.thread === selected.thread) {
      pen.fillStyle = this.colour("chosen");
      pen.fillRect(0, top, this.gutter - 2, ROW);
    }
    const hasBadge = row.role === "victim" || row.role === "culprit", room = this.gutter - (hasBadge ? 58 : 10);
    if (hasBadge) {
      pen.fillStyle = this.colour(row.role);
      pen.fillRect(this.gutter - 50, top + 3, 44, ROW - 6);
      this.write(row.role, this.gutter - 46, middle, 38, "page");
    }
    const fits = pen.measureText(row.label).width <= room, id = row.thread ? ` (${row.thread.tid})` : "";
    if (fits || row.marks || !id) return this.write(row.label, 2, middle, room, row.marks ? "faint" : "text");
    const idWidth = pen.measureText(id).width;
    this.write(row.label.slice(row.label.lastIndexOf("› ") + 1, -id.length).trim(), 2, middle, room - idWidth);
    return this.write(id, 2 + room - idWidth, middle, idWidth + 1);
  }

  /** @param {Thread} thread */
  colourOf(thread) {
    const role = this.scene.roles.get(thread);
    return role ? this.colour(`${role}-run`) : `hsl(${70 + ((thread.tid * 37) % 130)} 18% ${this.colour("lightness")})`;
  }

  /** @param {Row} row @param {number} top */
  row(row, top) {
    const { view } = this.scene, lane = row.cpu || row.thread, pixel = 1 / this.scale;
    // For each pixel and activity, the share that is too narrow to be drawn by itself.
    const shares = new Float32Array((this.width + 9) * ACTIVITIES.length);
    const cover = (/** @type {Interval} */ time, /** @type {number} */ activity, share = 1) => {
      const left = this.x(time.start), right = this.x(endOf(time));
      for (let x = Math.floor(left); x < right; x++) shares[x * ACTIVITIES.length + activity] += share * (Math.min(right, x + 1) - Math.max(left, x));
    };
    for (const mark of within(row.marks || [], view)) {
      const text = () => `${texts[mark.kind]} ${texts[mark.name]}`;
      if (mark.length < 2 * pixel) cover(mark, RUNNING);
      else this.box({ start: mark.start, length: mark.length - pixel }, top + 2, BAR, this.colour("span"), text);
    }
    if (lane && !row.marks) {
      for (const sum of within(lane.sums, view)) sum.shares.forEach((share, activity) => share && cover(sum, activity, share));
      for (const segment of within(lane.segments, view)) {
        const { activity, thread, wait } = segment, colour = this.colour(ACTIVITIES[activity].colour);
        if (segment.length < 2 * pixel) cover(segment, activity);
        else if (row.cpu) this.box(segment, top + 2, BAR, this.colourOf(thread), () => nameAt(thread, segment.start).thread);
        else if (activity !== SLEEPING) this.box(segment, top + 2, BAR, colour);
        else if (wait && wait.reason && overlap(segment, view) > 100 * pixel) this.box(segment, top + 3, BAR - 2, colour, () => wait.reason);
        else this.box(segment, top + 7, BAR - 10, colour);
      }
    }
    this.columns(shares, top, row.marks ? "span" : row.cpu ? "busy" : "");
  }

  /**
   * Each activity is as high as its share of a pixel.
   * @param {Float32Array} shares @param {number} top @param {string} colour
   */
  columns(shares, top, colour) {
    const below = new Float32Array(this.width);
    for (const activity of [SLEEPING, ...[...ACTIVITIES.keys()].filter((each) => each !== SLEEPING)]) {
      this.pen.fillStyle = this.colour(colour || ACTIVITIES[activity].colour);
      for (let x = this.gutter; x < this.width; x++) {
        const height = shares[x * ACTIVITIES.length + activity] * BAR;
        if (height < 0.02) continue;
        if (activity === SLEEPING) this.pen.fillRect(x, top + 7, 1, BAR - 10);
        else this.pen.fillRect(x, top + 2 + BAR - (below[x] += height), 1, height);
      }
    }
  }

  /**
   * From the victim down to the cause, and back. It is dashed where it holds for only a part of the time.
   * @param {import("./recording.js").Step[]} steps
   */
  path(steps) {
    const { pen } = this;
    const shown = steps.filter((step) => this.rowOfThread.has(threads.get(step.mark.tid || 0)));
    const levels = shown.map((step) => this.y(Number(this.rowOfThread.get(threads.get(step.mark.tid || 0)))) + ROW - 1);
    pen.strokeStyle = this.colour("path");
    pen.lineWidth = 2;
    shown.forEach((step, index) => {
      const inner = shown[index + 1] || { start: endOf(step), length: 0 }, level = levels[index], from = levels[Math.max(index - 1, 0)];
      const [left, right, innerLeft, innerRight] = [step.start, endOf(step), inner.start, endOf(inner)].map((time) => this.x(time));
      pen.setLineDash(step.whole ? [] : [5, 3]);
      pen.stroke(new Path2D(`M${left} ${from}V${level}H${innerLeft}M${innerRight} ${level}H${right}V${from}`));
    });
    pen.setLineDash([]);
  }

  /**
   * Those that ended the longest waits, since thousands would hide everything.
   * @param {Row[]} inSight
   */
  wakeups(inSight) {
    const { pen } = this, { view, roles, selected } = this.scene;
    for (const { thread, marks } of inSight) {
      for (const wait of thread && !marks ? within(thread.segments, view) : []) {
        const isChosen = selected && selected.segment === wait;
        const source = wait.activity >= SLEEPING && (isChosen || wait.length * this.scale >= 12) ? this.rowOfThread.get(threads.get(wakerTid(wait))) : undefined;
        if (source === undefined || endOf(wait) > endOf(view)) continue;
        const [tail, tip] = [source, Number(this.rowOfThread.get(thread))].map((index) => this.y(index) + ROW / 2);
        this.arrows.push({ wait, x: this.x(endOf(wait)), tail, tip });
      }
    }
    const rank = (/** @type {Arrow} */ { wait }) => (selected && selected.segment === wait ? 2 : Number(roles.has(wait.thread)));
    this.arrows = this.arrows.sort((a, b) => rank(b) - rank(a) || b.wait.length - a.wait.length).slice(0, ARROWS_MAX);
    for (const arrow of [...this.arrows].reverse()) {
      const { x, tail, tip } = arrow, back = tip + (tail > tip ? 7 : -7), half = rank(arrow) === 2 ? 1 : 0.5;
      pen.fillStyle = this.colour(["faint", "text", "accent"][rank(arrow)]);
      pen.fillRect(x - half, tail, 2 * half, back - tail);
      pen.fill(new Path2D(`M${x} ${tip}L${x - 3 - half} ${back}H${x + 3 + half}Z`));
    }
  }

  /** @param {Row} row @param {number} top */
  outline(row, top) {
    const { selected } = this.scene;
    if (!selected || !selected.time || !rowHolds(this.scene.rows, row, selected)) return;
    const left = this.x(selected.time.start), width = this.x(endOf(selected.time)) - left;
    this.pen.strokeStyle = this.colour("text");
    this.pen.lineWidth = 2;
    this.pen.strokeRect(left - 1, top + 1, width + 2, ROW - 2);
  }
}

/**
 * A run lies in two rows. A mark that no row has lies in its thread's.
 * @param {Row[]} rows @param {Row} row @param {import("./selection.js").Selected} selected
 */
export function rowHolds(rows, row, { thread, cpu, segment, mark }) {
  if (row.cpu) return row.cpu === cpu || (!!segment && segment.activity === RUNNING && segment.cpu === row.cpu.id);
  const isSame = (/** @type {Interval} */ other) => !!mark && other.start === mark.start && other.length === mark.length;
  return row.thread === thread && row === (rows.find((each) => each.thread === thread && each.marks && each.marks.some(isSame)) ||
    rows.find((each) => each.thread === thread));
}

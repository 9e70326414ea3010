// The timeline. Times are nanoseconds from the page's start.
/* global data, byId, element, duration, count, groups, showTip, hideTip */
/* exported Timeline */

// Each has a colour, and words that begin with those of `lookback explain`.
const ACTIVITIES = [
  ["running", "running"], ["runnable", "runnable"], ["sleeping", "blocked, asleep"],
  ["blocked", "blocked, uninterruptibly"], ["io", "blocked, for I/O"], ["stopped", "stopped"],
];
const GUTTER = 190, AXIS = 22, ROW = 18, SPAN_ROWS_MAX = 6, ARROWS_MAX = 150;
// The view may go on past the end by this part of its width, so that what happened last can be seen.
const ROOM_AFTER = 0.1;

// Gives each span the first row in which it overlaps no other. A stall's own always gets one.
function stackSpans(flat) {
  const spans = groups(flat, 4).sort((a, b) => a[0] - b[0] || b[1] - a[1]);
  const rows = [];
  for (const span of spans) {
    let row = rows.find((each) => each[each.length - 1][0] + each[each.length - 1][1] <= span[0]);
    const isStall = () => data.stalls.some((stall) => stall.start === span[0] && stall.length === span[1]);
    if (!row && (rows.length < SPAN_ROWS_MAX || isStall())) rows.push((row = []));
    if (row) row.push(span);
    else data.timeline.spans_left_out++;
  }
  return rows;
}

// The items of a row that touch these times. Each begins with its start and its length.
function between(items, from, to) {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >> 1;
    if (items[middle][0] + items[middle][1] < from) low = middle + 1;
    else high = middle;
  }
  let end = low;
  while (end < items.length && items[end][0] <= to) end++;
  return items.slice(low, end);
}

// For each pixel, the share of it that items with each colour cover.
function coverage(items, colourOf, x) {
  const pixels = new Map();
  for (const item of items) {
    const left = x(item[0]), right = x(item[0] + item[1]), colour = colourOf(item);
    for (let pixel = Math.floor(left); pixel < right; pixel++) {
      if (!pixels.has(pixel)) pixels.set(pixel, new Map());
      const shares = pixels.get(pixel);
      shares.set(colour, (shares.get(colour) || 0) + Math.min(right, pixel + 1) - Math.max(left, pixel));
    }
  }
  return pixels;
}

// An item that touches an end of the page may have begun before it, or gone on after it.
function lengthText([start, length]) {
  const cuts = [start === 0 && "start", start + length >= data.length_ns && "end"].filter(Boolean);
  return cuts.length ? `at least ${duration(length)} (cut by the page's ${cuts.join(" and ")})` : duration(length);
}

class Timeline {
  constructor() {
    const { cpus, threads, names, windows } = data.timeline;
    this.names = names;
    this.canvas = byId("timeline");
    this.rows = cpus.map((cpu) => ({ kind: "cpu", lane: cpu, label: `CPU ${cpu.id}`, items: groups(cpu.segments, 5) }));
    this.threadRows = new Map();
    for (const lane of threads) {
      const label = `${lane.name === null ? "?" : names[lane.name]} (${lane.id})`;
      this.threadRows.set(lane.id, this.rows.length);
      this.rows.push({ kind: "thread", lane, label, items: groups(lane.segments, 5) });
      this.rows.push(...stackSpans(lane.spans).map((items) => ({ kind: "span", label: "", items })));
    }
    this.summarised = [];
    let at = 0;
    for (const [start, length] of [...groups(windows, 2).sort((a, b) => a[0] - b[0]), [data.length_ns, 0]]) {
      if (start > at) this.summarised.push([at, start - at]);
      at = Math.max(at, start + length);
    }
    this.describe();
    this.listen();
  }

  describe() {
    for (const [name, text] of [...ACTIVITIES, ["span", "span"], ["summary", "summarised: the share spent running"]]) {
      const swatch = element("i", "");
      swatch.style.background = `var(--${name})`;
      byId("legend").append(element("span", "", swatch, text));
    }
    const parts = this.summarised.map(([start, length]) => `${this.clock(start, 1e6)} to ${this.clock(start + length, 1e6)}`);
    const spans = data.timeline.spans_left_out, known = data.timeline.known_from;
    byId("summarised").textContent =
      (parts.length ? `Summarised, as the share of time spent running: ${parts.join("; ")}. ` : "Nothing is summarised. ") +
      (known ? `Before ${this.clock(known, 1e6)} some CPUs' switches had been overwritten, so none are drawn. ` : "") +
      (spans ? `${count(spans)} short or overlapping spans are left out. ` : "") +
      (parts.length || spans ? "Export with --from and --to for full detail elsewhere." : "");
  }

  // As `lookback print` shows a time, to the digits that a step of that size needs.
  clock(time, step) {
    return ((data.start_ns + time) / 1e9).toFixed(Math.min(9, Math.max(0, 9 - Math.floor(Math.log10(step)))));
  }

  open(stall) {
    this.stall = stall;
    if (stall) this.show(stall.start - stall.length * 0.15, stall.length * 1.3);
    else this.show(0, data.length_ns);
  }

  show(from, length) {
    const most = Math.max(data.length_ns, 100);
    this.length = Math.min(Math.max(length, 100), most);
    this.from = Math.min(Math.max(from, 0), most - this.length + (this.length < most ? this.length * ROOM_AFTER : 0));
    hideTip();
    byId("range").textContent = `Showing ${duration(this.length)} from ${this.clock(this.from, this.length / 1000)}.`;
    this.draw();
  }

  zoom(factor, around = this.from + this.length / 2) {
    this.show(around - (around - this.from) * factor, this.length * factor);
  }

  get scale() { return Math.max(this.canvas.clientWidth - GUTTER, 1) / this.length; }
  timeAt(event) { return this.from + Math.max(event.offsetX - GUTTER, 0) / this.scale; }

  listen() {
    const canvas = this.canvas;
    byId("to-stall").onclick = () => this.open(this.stall);
    byId("to-all").onclick = () => this.show(0, data.length_ns);
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
    canvas.ondblclick = (event) => this.zoom(event.shiftKey ? 3 : 1 / 3, this.timeAt(event));
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 150), this.timeAt(event));
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      this.grip = this.timeAt(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onlostpointercapture = () => { this.grip = undefined; };
    canvas.onpointerleave = hideTip;
    canvas.onpointermove = (event) => {
      if (this.grip !== undefined) this.show(this.grip - (event.offsetX - GUTTER) / this.scale, this.length);
      const text = this.grip === undefined && this.detail(event);
      if (text) showTip(event, text);
      else hideTip();
    };
    canvas.onkeydown = (event) => {
      const pan = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key], factor = { ArrowUp: 0.5, ArrowDown: 2 }[event.key];
      if (pan) this.show(this.from + pan * this.length, this.length);
      if (factor) this.zoom(factor);
      return !pan && !factor;
    };
    addEventListener("scroll", hideTip);
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  detail(event) {
    const row = this.rows[Math.floor((event.offsetY - AXIS) / ROW)], time = this.timeAt(event);
    if (!row || event.offsetX < GUTTER) return row && row.label;
    if (time > data.length_ns) return "";
    if (row.lane && between(this.summarised, time, time).length) {
      const share = row.lane.busy[Math.floor(time / data.timeline.slot_ns)] || 0;
      return `${row.label}: running for ${share}% of these ${duration(data.timeline.slot_ns)}\nsummarised`;
    }
    const item = between(row.items, time, time)[0] || between(row.items, time - 2 / this.scale, time + 2 / this.scale)[0];
    if (!item) return "";
    const when = `\n${lengthText(item)}, from ${this.clock(item[0], 1)}`;
    if (row.kind === "span") return `span ${this.names[item[2]]}${item[3] ? ", which had not ended" : ""}${when}`;
    if (row.kind === "cpu") return `${row.label} runs ${this.names[item[4]]} (${item[3]})${when}`;
    const waker = this.rows[this.threadRows.get(item[3])];
    return `${row.label}: ${ACTIVITIES[item[2]][1]}${item[2] < 2 && item[4] !== null ? `, CPU ${item[4]}` : ""}${when}` +
      (item[2] >= 2 && item[3] ? `\nwoken by ${waker ? waker.label : `thread ${item[3]}`}` : "");
  }

  draw() {
    const width = this.canvas.clientWidth, height = AXIS + this.rows.length * ROW + 2;
    this.canvas.style.height = `${height}px`;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    const pen = (this.pen = this.canvas.getContext("2d")), style = getComputedStyle(document.body), colours = {};
    this.colour = (name) => colours[name] || (colours[name] = style.getPropertyValue(`--${name}`));
    const scale = this.scale;
    this.x = (time) => Math.min(Math.max(GUTTER + (time - this.from) * scale, GUTTER), width);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawAxis(height);
    if (this.stall) this.box([this.stall.start, this.stall.length], AXIS - 4, height, this.colour("stall"));
    this.rows.forEach((row, index) => this.drawRow(row, AXIS + index * ROW));
    this.drawWakeups();
    for (const part of this.summarised) this.box(part, AXIS - 4, 3, this.colour("faint"));
    for (const gap of data.gaps) this.box(gap, AXIS - 4, 3, this.colour("blocked"));
  }

  box([start, length], top, height, colour, text = "") {
    if (start > this.from + this.length || start + length < this.from) return;
    const left = this.x(start), width = this.x(start + length) - left;
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, Math.max(width, 0.4), height);
    if (text && width > 30) this.write(text, left + 4, top + height / 2 + 0.5, width - 8);
  }

  write(text, left, middle, room, colour = "text") {
    let shown = text;
    for (let keep = text.length; keep && this.pen.measureText(shown).width > room;) shown = `${text.slice(0, --keep)}…`;
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillText(shown, left, middle);
  }

  drawAxis(height) {
    const least = 130 / this.scale, power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max(1, [1, 2, 5, 10].find((each) => each * power >= least) * power);
    for (let time = this.from + step - ((data.start_ns % step) + this.from) % step; time < this.from + this.length; time += step) {
      this.box([time, 1 / this.scale], 4, height, this.colour("line"));
      this.write(this.clock(time, step), this.x(time) + 4, 9, 125, "faint");
    }
  }

  drawRow(row, top) {
    this.write(row.label, 0, top + ROW / 2, GUTTER - 8);
    const colourOf = {
      span: () => this.colour("span"),
      cpu: (item) => `hsl(${(item[3] * 67) % 360} 45% ${this.colour("lightness")})`,
      thread: (item) => this.colour(ACTIVITIES[item[2]][0]),
    }[row.kind];
    const narrow = [], pixelTime = 1 / this.scale;
    for (const item of between(row.items, this.from, this.from + this.length)) {
      if (item[1] < pixelTime) narrow.push(item);
      else if (row.kind !== "thread") this.box(item, top + 1, ROW - 3, colourOf(item), this.names[item[row.kind === "cpu" ? 4 : 2]]);
      else this.box(item, top + (item[2] === 2 ? 6 : 2), ROW - (item[2] === 2 ? 13 : 5), colourOf(item));
    }
    // What is narrower than a pixel is as high as its share of that pixel.
    for (const [pixel, shares] of coverage(narrow, colourOf, this.x)) {
      let bottom = top + ROW - 2;
      for (const [colour, share] of [...shares].sort()) {
        this.pen.fillStyle = colour;
        this.pen.fillRect(pixel, bottom, 1, -share * (ROW - 3));
        bottom -= share * (ROW - 3);
      }
    }
    const slot = data.timeline.slot_ns;
    for (const [start, length] of row.lane ? this.summarised : []) {
      this.box([start, length], top, ROW - 1, this.colour("card"));
      row.lane.busy.forEach((share, index) => {
        const from = Math.max(index * slot, start), to = Math.min((index + 1) * slot, start + length);
        const height = ((ROW - 3) * share) / 100;
        if (from < to) this.box([from, to - from], top + ROW - 2 - height, height, this.colour("summary"));
      });
    }
  }

  // Those that ended the longest waits, since thousands would hide everything.
  drawWakeups() {
    const to = this.from + this.length, arrows = [];
    for (const index of this.threadRows.values()) {
      for (const [start, length, activity, waker] of between(this.rows[index].items, this.from, to)) {
        const source = activity >= 2 && start + length <= to ? this.threadRows.get(waker) : undefined;
        if (source !== undefined && length * this.scale >= 3) arrows.push({ time: start + length, length, source, index });
      }
    }
    const pen = this.pen;
    pen.fillStyle = this.colour("text");
    for (const { time, source, index } of arrows.sort((a, b) => b.length - a.length).slice(0, ARROWS_MAX)) {
      const x = this.x(time), tail = AXIS + (source + 0.5) * ROW, tip = AXIS + (index + 0.5) * ROW;
      const back = tip + (tail > tip ? 6 : -6);
      pen.fillRect(x - 0.5, tail, 1, back - tail);
      pen.fill(new Path2D(`M${x} ${tip}L${x - 3.5} ${back}H${x + 3.5}Z`));
    }
  }
}

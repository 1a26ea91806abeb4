// A reading's past as a line with axes. Each bucket of time shows its lowest and highest value.

import { clone, setText } from "./format.js";

const HEIGHT = 130;
const MARGIN = { left: 58, right: 14, top: 8, bottom: 22 };
const LETTER_WIDTH = 7;
// A wait of so many usual ones breaks the line.
const LONG_WAIT = 8;
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [
  ...[1000, 5000, 15_000, 30_000],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 91, 365, 3650].map((n) => n * DAY),
];
const formatter = (options) => new Intl.DateTimeFormat(undefined, options).format;
const [second, minute, day, year] = [
  { timeStyle: "medium" },
  { timeStyle: "short" },
  { month: "short", day: "numeric" },
  { dateStyle: "medium" },
].map(formatter);
export const moment = formatter({ dateStyle: "medium", timeStyle: "medium" });

function make(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function valueTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 4);
  const first = Math.ceil(low / step);
  const ticks = [0, 1, 2, 3, 4].map((n) => Number(((first + n) * step).toPrecision(12)));
  return [...new Set(ticks.filter((tick) => tick >= low && tick <= high))];
}

function labelOf(tick) {
  const [plain, exponential] = [String(tick), tick.toExponential()];
  return plain.length > 7 && exponential.length < plain.length ? exponential : plain;
}

function timeTicks(from, to, most) {
  const step = TIME_STEPS.find((each) => (to - from) / each <= most) ?? to - from;
  const offset = (time) => new Date(time).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let local = Math.ceil((from - offset(from)) / step) * step; ; local += step) {
    const time = local + offset(local + offset(from));
    if (time > to) return ticks;
    const inDays = step >= 30 * DAY ? year : day;
    ticks.push([time, (local % DAY === 0 ? inDays : step < MINUTE ? second : minute)(time)]);
  }
}

function pathOf(points, every, x, y) {
  const waits = points.slice(1).map(({ time }, index) => time - points[index].time);
  // One wait alone does not say what is usual.
  const median = waits.length > 1 ? waits.toSorted((a, b) => a - b)[(waits.length - 1) >> 1] : 0;
  const usual = Math.max(every, median);
  const pieces = points.map(({ time, low, high }, index) => {
    const at = (value) => `${x(time).toFixed(1)} ${y(value).toFixed(1)}`;
    const start = index === 0 || waits[index - 1] > LONG_WAIT * usual ? `M${at(low)}h0` : `L${at(low)}`;
    return high > low ? `${start}L${at(high)}` : start;
  });
  return pieces.join("");
}

export class Plot {
  element = clone("plot");
  #svg = this.element.querySelector("svg");
  #tip = this.element.querySelector(".hover");
  #cursor = make("path", { class: "cursor" });
  #points = [];
  #x;

  constructor() {
    this.#svg.onpointermove = this.#svg.onpointerdown = ({ clientX }) =>
      this.#hover(clientX - this.#svg.getBoundingClientRect().left);
    this.#svg.onpointerleave = () => this.#hover();
  }

  // Points are { time, low, high }, in order and `every` ms wide.
  draw(points, { from, to, every, width }) {
    this.#points = points;
    const [top, bottom] = [MARGIN.top, HEIGHT - MARGIN.bottom];
    let low = points.reduce((least, point) => Math.min(least, point.low), Infinity);
    let high = points.reduce((most, point) => Math.max(most, point.high), -Infinity);
    if (low === high) [low, high] = [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)];
    const ticks = valueTicks(low, high).map((tick) => [tick, labelOf(tick)]);
    const left = Math.max(MARGIN.left, ...ticks.map(([, label]) => 8 + LETTER_WIDTH * label.length));
    const right = width - MARGIN.right;
    const x = (this.#x = (time) => left + ((time - from) / (to - from)) * (right - left));
    const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);

    const parts = [];
    for (const [tick, label] of ticks) {
      parts.push(make("path", { class: "grid", d: `M${left} ${y(tick)}H${right}` }));
      parts.push(make("text", { class: "y", x: left - 6, y: y(tick) + 4 }, label));
    }
    for (const [time, label] of timeTicks(from, to, (right - left) / 90)) {
      parts.push(make("path", { class: "grid", d: `M${x(time)} ${top}V${bottom}` }));
      parts.push(make("text", { class: "x", x: x(time), y: HEIGHT - 5 }, label));
    }
    parts.push(make("path", { class: "line", d: pathOf(points, every, x, y) }));
    if (points.length < 30) {
      const dots = points.map(({ time, high: value }) => `M${x(time)} ${y(value)}h0`);
      parts.push(make("path", { class: "dots", d: dots.join("") }));
    }
    this.#svg.replaceChildren(...parts, this.#cursor);
  }

  #hover(position) {
    const distance = ({ time }) => Math.abs(this.#x(time) - position);
    const near = position && this.#points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    this.#cursor.setAttribute("d", near ? `M${this.#x(near.time)} 0V${HEIGHT - MARGIN.bottom}` : "");
    const values = near && [...new Set([near.low, near.high])].join(" to ");
    setText(this.#tip, near ? `${moment(near.time)}: ${values}` : "");
  }
}

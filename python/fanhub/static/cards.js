// Draws devices. Only the cards in view exist, and only those that have changed are touched.

import { POINTS, shorten, toText, wordsOf } from "./fleet.js";

const MOST_ROWS = 4;
const LONGEST_RECORD = 20_000;
const HUES = 6;
const QUIET_MS = 60_000;

const clone = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const hues = new Map();

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export class Sparkline {
  element = clone("sparkline");

  // `floor` is a value that the scale must reach down to.
  draw(points, floor = Infinity) {
    const [area, line, tip] = this.element.children;
    const low = Math.min(floor, ...points);
    const span = Math.max(...points) - low;
    const level = floor === low ? 100 : 50;
    // Short histories are stretched, so that a page just opened shows more than specks.
    const step = 100 / (Math.max(points.length, POINTS / 4) - 1);
    const places = points.map((point, index) => {
      const x = 100 - (points.length - 1 - index) * step;
      const y = span > 0 && span < Infinity ? 100 - ((point - low) / span) * 100 : level;
      return `${x.toFixed(1)} ${y.toFixed(1)}`;
    });
    const path = `M${places.join("L")}`;
    const left = 100 - (points.length - 1) * step;
    line.setAttribute("d", places.length ? path : "");
    area.setAttribute("d", places.length ? `${path}V115H${left.toFixed(1)}Z` : "");
    tip.setAttribute("d", places.length ? `M${places.at(-1)}h0` : "");
  }
}

class Readings {
  #element;
  #rows = [];

  constructor(element) {
    this.#element = element;
  }

  draw(readings) {
    while (this.#rows.length > readings.length) this.#rows.pop().row.remove();
    readings.forEach(({ name, text, unit, points }, index) => {
      const { row, label, value, sparkline } = (this.#rows[index] ??= this.#addRow());
      // A name keeps its colour from card to card.
      if (!hues.has(name) && hues.size < 1000) hues.set(name, hues.size % HUES);
      row.className = `reading hue-${hues.get(name) ?? 0}${points.length ? "" : " plain"}`;
      setText(label, name);
      setText(value, brief(text));
      value.dataset.unit = unit;
      sparkline.draw(points);
    });
  }

  #addRow() {
    const row = this.#element.appendChild(clone("reading"));
    const [label, value] = row.children;
    const sparkline = new Sparkline();
    label.after(sparkline.element);
    return { row, label, value, sparkline };
  }
}

class Card {
  element = clone("card");
  #readings = new Readings(this.element.querySelector(".readings"));
  #device;
  #changes;
  #filter;

  constructor(device, onOpen) {
    this.#device = device;
    const name = this.element.querySelector(".name");
    name.textContent = name.title = device.topic;
    name.classList.toggle("numbered", /^\d{1,12}$/.test(device.topic));
    this.element.onclick = () => onOpen(device);
  }

  draw(now, filter) {
    const { changes, readings, seen } = this.#device;
    setText(this.element.querySelector(".age"), age(now - seen));
    this.element.classList.toggle("quiet", now - seen > QUIET_MS);
    if (changes === this.#changes && filter === this.#filter) return;
    [this.#changes, this.#filter] = [changes, filter];
    const hidden = readings.size - MOST_ROWS;
    const shown = [...readings.values()];
    if (hidden > 0) {
      const words = wordsOf(filter);
      const sought = ({ name }) => words.some((word) => name.toLowerCase().includes(word));
      shown.sort((a, b) => sought(b) - sought(a));
    }
    this.#readings.draw(shown.slice(0, MOST_ROWS));
    setText(this.element.querySelector(".more"), hidden > 0 ? `+${hidden} more` : "");
  }
}

export class Grid {
  #space;
  #element;
  #onOpen;
  #cards = new Map();

  // `space` is as tall as all rows would be, and its child holds the rows in view.
  constructor(space, onOpen) {
    this.#space = space;
    this.#element = space.firstElementChild;
    this.#onOpen = onOpen;
  }

  draw(devices, mostReadings, filter, now) {
    this.#element.style.setProperty("--rows", Math.min(mostReadings, MOST_ROWS));
    const style = getComputedStyle(this.#element);
    const columns = style.gridTemplateColumns.split(" ").length;
    const pitch = parseFloat(style.gridAutoRows) + parseFloat(style.rowGap);
    const rows = Math.ceil(devices.length / columns);
    this.#space.style.height = `${rows * pitch}px`;
    const top = -this.#space.getBoundingClientRect().top;
    const first = Math.max(0, Math.floor(top / pitch) - 1);
    const end = Math.ceil((top + innerHeight) / pitch) + 1;
    this.#element.style.top = `${first * pitch}px`;

    const inView = new Set(devices.slice(first * columns, Math.max(end, 0) * columns));
    for (const [device, card] of this.#cards) {
      if (inView.has(device)) continue;
      card.element.remove();
      this.#cards.delete(device);
    }
    // Cards that stay are not moved, so they keep their focus and selection.
    let next = this.#element.firstElementChild;
    for (const device of inView) {
      if (!this.#cards.has(device)) this.#cards.set(device, new Card(device, this.#onOpen));
      const card = this.#cards.get(device);
      if (card.element === next) next = next.nextElementSibling;
      else this.#element.insertBefore(card.element, next);
      card.draw(now, filter);
    }
  }
}

// One device, with all of its readings and its last record.
export class Detail {
  #dialog;
  #readings;
  #device;
  #changes;

  constructor(dialog) {
    this.#dialog = dialog;
    this.#readings = new Readings(dialog.querySelector(".readings"));
  }

  open(device) {
    [this.#device, this.#changes] = [device, undefined];
    this.#dialog.showModal();
    this.draw();
  }

  close() {
    this.#dialog.close();
  }

  draw() {
    if (!this.#dialog.open || this.#device.changes === this.#changes) return;
    const { topic, readings, record, changes } = this.#device;
    this.#changes = changes;
    setText(this.#dialog.querySelector("h2"), topic);
    this.#readings.draw([...readings.values()]);
    const text = record ? toText(record, 2) : "The page has no room to keep it.";
    setText(this.#dialog.querySelector("pre"), shorten(text, LONGEST_RECORD));
  }
}

// Rounds away the tail of a long fraction. The last record shows it in full.
function brief(text) {
  if (!/^-?\d{1,15}\.\d{5,}$/.test(text)) return text;
  const number = Number(text);
  return Math.abs(number) < 1 ? number.toPrecision(3) : number.toFixed(3);
}

function age(ms) {
  if (ms < 3000) return "now";
  if (ms < 60_000) return `${Math.floor(ms / 1000)} s`;
  return ms < 3_600_000 ? `${Math.floor(ms / 60_000)} min` : `${Math.floor(ms / 3_600_000)} h`;
}

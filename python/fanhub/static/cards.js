// Draws devices. Only the cards in view exist, and only those that have changed are touched.

import { POINTS, wordsOf } from "./fleet.js";
import { age, brief, clone, distinctEnd, fullValue, setName, setText } from "./format.js";

const MOST_ROWS = 4;
const HUES = 6;
// Letters that a card has room for.
const LABEL_ROOM = 16;
// A reading that is so much older than its device's newest shows its own age.
const APART_MS = 60_000;

const hues = new Map();

// A name keeps its colour from card to card.
export function hueOf(name) {
  if (!hues.has(name) && hues.size < 1000) hues.set(name, hues.size % HUES);
  return `hue-${hues.get(name) ?? 0}`;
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

class Row {
  element = clone("reading");
  #sparkline = new Sparkline();

  constructor() {
    this.element.querySelector(".label").after(this.#sparkline.element);
  }

  draw(reading, names) {
    const { name, text, value, points } = reading;
    this.reading = reading;
    this.element.className = `reading ${hueOf(name)}${points.length > 1 && text === null ? "" : " plain"}`;
    setName(this.element.querySelector(".label"), distinctEnd(name, names, LABEL_ROOM), 6, name);
    const shown = this.element.querySelector(".value");
    setText(shown, text === null && value !== null ? brief(value) : fullValue(reading));
    shown.title = fullValue(reading);
    this.#sparkline.draw(points);
  }

  drawAge(now, deviceTime) {
    const isApart = deviceTime - this.reading.time > APART_MS;
    this.element.classList.toggle("old", isApart);
    setText(this.element.querySelector(".own-age"), isApart ? age(now - this.reading.time) : "");
  }
}

class Card {
  element = clone("card");
  #rows = [];
  #device;
  #drawn;

  constructor(device, onOpen) {
    this.#device = device;
    this.element.querySelector(".name").classList.toggle("numbered", /^\d{1,12}$/.test(device.topic));
    this.element.onclick = () => onOpen(device);
  }

  draw({ now, filter, staleMs, fleet }) {
    const { changes, time, topic } = this.#device;
    const wanted = `${changes} ${fleet.edition} ${filter}`;
    if (wanted !== this.#drawn) this.#drawContent(filter, fleet.titles.of(topic));
    this.#drawn = wanted;
    setText(this.element.querySelector(".age"), age(now - time));
    this.element.classList.toggle("stale", now - time > staleMs);
    for (const row of this.#rows) row.drawAge(now, time);
  }

  #drawContent(filter, title) {
    const { topic, readings } = this.#device;
    setName(this.element.querySelector(".name"), title, 12, topic);

    const shown = [...readings.values()];
    const hidden = shown.length - MOST_ROWS;
    if (hidden > 0) {
      const words = wordsOf(filter);
      const sought = ({ name }) => words.some((word) => name.toLowerCase().includes(word));
      shown.sort((a, b) => sought(b) - sought(a));
      shown.length = MOST_ROWS;
    }
    while (this.#rows.length > shown.length) this.#rows.pop().element.remove();
    const names = [...readings.keys()];
    shown.forEach((reading, index) => {
      if (!this.#rows[index]) {
        this.#rows[index] = new Row();
        this.element.querySelector(".readings").append(this.#rows[index].element);
      }
      this.#rows[index].draw(reading, names);
    });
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

  get topicsInView() {
    return [...this.#cards.keys()].map(({ topic }) => topic);
  }

  // `view` is what each card is drawn with.
  draw(devices, mostReadings, view) {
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
      card.draw(view);
    }
  }
}

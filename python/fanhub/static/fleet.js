// What the dashboard knows of each device, in bounded memory. The server says what a reading is.

import { Titles } from "./titles.js";

export const POINTS = 60;
const MOST_DEVICES = 50_000;
const MOST_READINGS = 300_000;
// An earlier entry id was not given by a clock.
export const FIRST_CLOCK_MS = 1e12;
const { compare } = new Intl.Collator(undefined, { numeric: true });

// When a row of /current was measured, which cannot be after it arrived. NaN if nothing says.
export function timeOf({ time, id }) {
  const [own, arrival] = [Date.parse(time), parseInt(id)];
  if (arrival >= FIRST_CLOCK_MS) return Math.min(own, arrival);
  return own === arrival ? NaN : own;
}

export class Fleet {
  // In natural order: 2 comes before 10.
  devices = [];
  // Grows whenever a device or a reading comes or goes.
  edition = 0;
  mostReadings = 1;
  evicted = false;
  titles = new Titles();

  #byTopic = new Map();
  #readings = 0;

  // Rows of /current, which has each device whole.
  take(rows) {
    const before = this.devices.length;
    for (const [topic, own] of Map.groupBy(rows, (row) => row.topic)) {
      this.#update(this.#byTopic.get(topic) ?? this.#add(topic), own);
    }
    if (this.devices.length > before) this.devices.sort((a, b) => compare(a.topic, b.topic));
    while (this.#byTopic.size > MOST_DEVICES || this.#readings > MOST_READINGS) this.#evict();
  }

  // Those whose topic is what was typed come first, and then those that have it as a whole word.
  matching(filter) {
    const words = wordsOf(filter);
    if (words.length === 0) return this.devices;
    const phrase = words.join(" ");
    const ranks = [[], [], []];
    for (const device of this.devices) {
      if (!words.every((word) => device.terms.includes(word))) continue;
      const topic = device.topic.toLowerCase();
      const isWord = () => topic.split(/[^\p{L}\p{N}]+/u).includes(words.at(-1));
      ranks[topic === phrase || topic === `device ${phrase}` ? 0 : isWord() ? 1 : 2].push(device);
    }
    return ranks.flat();
  }

  #add(topic) {
    const device = { topic, terms: "", readings: new Map(), changes: 0, time: NaN };
    this.devices.push(device);
    this.#byTopic.set(topic, device);
    this.titles.add(topic);
    return device;
  }

  #update(device, rows) {
    const former = device.readings;
    const isAlike = rows.length === former.size && rows.every(({ name }) => former.has(name));
    if (!isAlike) {
      device.readings = new Map(rows.map(({ name }) => [name, former.get(name) ?? { name, points: [] }]));
      device.terms = [device.topic, ...device.readings.keys()].join("\n").toLowerCase();
      this.#readings += device.readings.size - former.size;
      this.mostReadings = Math.max(this.mostReadings, rows.length);
      this.edition++;
    }
    device.time = NaN;
    for (const row of rows) {
      const reading = device.readings.get(row.name);
      if (row.id === null || row.id !== reading.id || row.value !== reading.value) {
        const time = timeOf(row);
        if (row.value !== null && (row.id !== null || time !== reading.time)) reading.points.push(row.value);
        if (reading.points.length > POINTS) reading.points.shift();
        reading.time = time;
      }
      [reading.id, reading.value, reading.text] = [row.id, row.value, row.text];
      if (!(reading.time <= device.time)) device.time = reading.time || device.time;
    }
    device.changes++;
  }

  // The tenth that have been quiet for longest leave.
  #evict() {
    const byAge = this.devices.toSorted((a, b) => (a.time || 0) - (b.time || 0));
    for (const device of byAge.slice(0, Math.ceil(byAge.length / 10))) {
      this.#byTopic.delete(device.topic);
      this.#readings -= device.readings.size;
    }
    this.devices = this.devices.filter(({ topic }) => this.#byTopic.has(topic));
    this.titles = new Titles();
    for (const { topic } of this.devices) this.titles.add(topic);
    this.evicted = true;
    this.edition++;
  }
}

// A card calls topic 7 "Device 7", so that word need not be in the topic.
export const wordsOf = (filter) =>
  filter.toLowerCase().replace(/^\s*device\s+(?=\S)/, "").split(/\s+/).filter(Boolean);

// What the dashboard knows of each device, in bounded memory.

export const POINTS = 60;
// A sparkline gains a point at most this often, so that a fast device's is not a blur.
const POINT_MS = 250;
const MOST_DEVICES = 50_000;
const MOST_READINGS = 200_000;
const MOST_READINGS_EACH = 64;
const LONGEST_TEXT = 200;
// Of the devices' last records together, counted as by `weigh`.
const MOST_RECORD_BYTES = 32_000_000;

const BOOKKEEPING = /^(id|device_?id|timestamp|time|ts|traceparent|_class|unit)$/i;
const IDENTIFIER = /id|device|topic|sensor|name|key|host|serial/i;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const { compare } = new Intl.Collator(undefined, { numeric: true });

export class Fleet {
  // In natural order: 2 comes before 10.
  devices = [];
  // Grows whenever a device or a reading comes or goes.
  edition = 0;
  mostReadings = 1;
  evicted = false;
  // The field that names a reading: the hub's `retain`, or else the first that is seen to.
  nameField;

  #byTopic = new Map();
  #readings = 0;
  #recordBytes = 0;

  take(topic, record, now) {
    const device = this.#byTopic.get(topic) ?? this.#add(topic);
    device.seen = now;
    device.changes++;
    const bytes = weigh(record);
    this.#recordBytes -= device.recordBytes;
    const fits = this.#recordBytes + bytes <= MOST_RECORD_BYTES;
    device.record = fits ? record : undefined;
    device.recordBytes = fits ? bytes : 0;
    this.#recordBytes += device.recordBytes;

    const namer = [this.nameField, "Name", "name"].find((field) => record[field] != null);
    const key = "Value" in record ? "Value" : "value";
    if (namer && key in record) {
      this.nameField ??= namer;
      this.#read(device, toText(record[namer]), record[key], record.Unit ?? record.unit);
    } else {
      const kind = record[this.nameField];
      for (const [field, value] of Object.entries(record)) {
        const isTopic = IDENTIFIER.test(field) && toText(value) === topic;
        if (isTopic || field === this.nameField || BOOKKEEPING.test(field)) continue;
        this.#read(device, kind == null ? field : `${toText(kind)}.${field}`, value);
      }
    }
    if (this.#byTopic.size > MOST_DEVICES || this.#readings > MOST_READINGS) this.#evict();
  }

  matching(filter) {
    const words = wordsOf(filter);
    return this.devices.filter(({ terms }) => words.every((word) => terms.includes(word)));
  }

  #add(topic) {
    const terms = topic.toLowerCase();
    const device = { topic, terms, readings: new Map(), changes: 0, recordBytes: 0 };
    let [low, high] = [0, this.devices.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (compare(this.devices[middle].topic, topic) < 0) low = middle + 1;
      else high = middle;
    }
    this.devices.splice(low, 0, device);
    this.#byTopic.set(topic, device);
    this.edition++;
    return device;
  }

  #read(device, path, value, unit) {
    if (value !== null && typeof value === "object" && !Array.isArray(value)) {
      for (const [key, inner] of Object.entries(value)) this.#read(device, `${path}.${key}`, inner);
      return;
    }
    const name = shorten(path);
    let reading = device.readings.get(name);
    if (!reading) {
      if (device.readings.size === MOST_READINGS_EACH) return;
      reading = { name, points: [], pointAt: -Infinity };
      device.readings.set(name, reading);
      device.terms += `\n${name.toLowerCase()}`;
      this.mostReadings = Math.max(this.mostReadings, device.readings.size);
      this.#readings++;
      this.edition++;
    }
    reading.text = shorten(toText(value));
    reading.unit = typeof unit === "string" ? shorten(unit) : "";
    const number = NUMBER.test(reading.text) ? Number(reading.text) : NaN;
    if (!Number.isFinite(number)) return;
    if (device.seen - reading.pointAt < POINT_MS) reading.points.pop();
    else reading.pointAt = device.seen;
    if (reading.points.push(number) > POINTS) reading.points.shift();
  }

  // The tenth that have been quiet for longest leave.
  #evict() {
    const byAge = this.devices.toSorted((a, b) => a.seen - b.seen);
    for (const device of byAge.slice(0, byAge.length / 10)) {
      this.#byTopic.delete(device.topic);
      this.#readings -= device.readings.size;
      this.#recordBytes -= device.recordBytes;
    }
    this.devices = this.devices.filter(({ topic }) => this.#byTopic.has(topic));
    this.evicted = true;
    this.edition++;
  }
}

export const wordsOf = (filter) => filter.toLowerCase().split(/\s+/).filter(Boolean);

export function toText(value, indent) {
  if (value === null || typeof value !== "object") return String(value);
  const exact = (_, each) => (typeof each === "bigint" ? JSON.rawJSON(String(each)) : each);
  return JSON.stringify(value, exact, indent);
}

// A mere slice would keep the whole text alive.
export function shorten(text, longest = LONGEST_TEXT) {
  return text.length > longest ? [...text.slice(0, longest), "…"].join("") : text;
}

// Roughly the bytes that a value takes.
function weigh(value) {
  if (typeof value === "string") return 16 + value.length;
  let bytes = 16;
  if (typeof value === "object") for (const key in value) bytes += key.length + weigh(value[key]);
  return bytes;
}

// One device: all of its readings in full, and their past.

import { pause } from "./api.js";
import { hueOf } from "./cards.js";
import { FIRST_CLOCK_MS, timeOf } from "./fleet.js";
import { age, clone, fullValue, sentence, setText } from "./format.js";
import { Plot, moment } from "./plot.js";

const RANGES = { "5m": 3e5, "1h": 36e5, "6h": 216e5, "1d": 864e5, "7d": 6048e5, all: Infinity };
const BUCKETS = 600;
const POLL_MS = 1000;
const EXTEND_MS = 3000;

// A device's lowest and highest values by bucket of time, as /series gives them.
class Past {
  // By column and then by time.
  buckets = new Map();
  every;
  warnings = [];

  #api;
  #topic;
  #span;
  #length;
  #askedAt;

  constructor(api, topic, span) {
    [this.#api, this.#topic, this.#span] = [api, topic, span];
  }

  // After the first time it asks only for what is new. An overlap changes no lowest or highest.
  async extend(now, signal) {
    const get = (route, more) => this.#api.get(route, { topic: this.#topic, ...more }, { signal });
    const began = performance.now();
    if (!this.every) {
      this.#length = this.#span;
      if (this.#span === Infinity) {
        const { rows } = await get("history", { limit: 100 });
        const starts = rows.map((row) => (timeOf(row) >= FIRST_CLOCK_MS ? timeOf(row) : parseInt(row.id)));
        const byClock = starts.filter((time) => time >= FIRST_CLOCK_MS);
        this.#length = now - Math.min(now, ...(byClock.length > 0 ? byClock : starts));
      }
      this.every = Math.max(Math.ceil(this.#length / BUCKETS / 100) * 100, 100);
    }
    const back = this.#askedAt ? began - this.#askedAt + 10_000 : this.#span;
    const since = back < Infinity ? `${Math.ceil(back)}ms` : undefined;
    const [lows, highs] = await Promise.all(
      ["min", "max"].map((agg) => get("series", { since, every: `${this.every}ms`, agg })),
    );
    if (!this.#askedAt) this.warnings = lows.warnings;
    this.#askedAt = began;
    for (const { topic: _, time: text, ...cells } of [...lows.rows, ...highs.rows]) {
      const time = Date.parse(text);
      for (const [column, value] of Object.entries(cells)) {
        if (value !== null) this.#note(column, time, value);
      }
    }
  }

  // Those within the span. If the device's clock leaves none there, all that arrived within it.
  pointsOf(name, now) {
    const column = /^(topic|time)_*$/.test(name) ? `${name}_` : name;
    const all = [...(this.buckets.get(column)?.values() ?? [])].sort((a, b) => a.time - b.time);
    const recent = all.filter(({ time }) => time + this.every > now - this.#span && !this.#isWild(time, now));
    return recent.length > 0 ? recent : all;
  }

  hasWildTimes(now) {
    return this.buckets.values().some((own) => own.keys().some((time) => this.#isWild(time, now)));
  }

  // From a clock that was never set, or is further ahead than the range is long.
  #isWild(time, now) {
    return time < FIRST_CLOCK_MS || time > now + Math.max(this.#length, RANGES["5m"]);
  }

  #note(column, time, value) {
    if (!this.buckets.has(column)) this.buckets.set(column, new Map());
    const own = this.buckets.get(column);
    const { low = value, high = value } = own.get(time) ?? {};
    own.set(time, { time, low: Math.min(low, value), high: Math.max(high, value) });
    if (own.size > 20 * BUCKETS) own.delete(own.keys().next().value);
  }
}

export class Detail {
  topic;

  #dialog;
  #list;
  #now;
  #api;
  #asked;
  #range;
  #stop;
  #rows = [];
  #items = new Map();
  #past;
  #status = "";

  // `now` gives the server's time, and `onRange` is told of a range that the viewer chooses.
  constructor(dialog, now, onRange) {
    [this.#dialog, this.#now] = [dialog, now];
    this.#list = dialog.querySelector(".readings");
    dialog.querySelector(".ranges").onclick = ({ target }) => target.value && onRange(target.value);
    dialog.querySelector(".download").onclick = () => this.#download();
    new ResizeObserver(() => this.#drawPlots()).observe(dialog.querySelector("form"));
  }

  // With no range, it takes the shortest from an hour up that has the device's last record.
  show(api, topic, range) {
    if (api === this.#api && topic === this.topic && range === this.#asked) return;
    this.#stop?.abort();
    if (topic !== this.topic || api !== this.#api) this.#take([]);
    [this.#api, this.topic, this.#asked] = [api, topic, range];
    this.#range = Object.hasOwn(RANGES, range) ? range : undefined;
    this.#past = undefined;
    if (topic === undefined) {
      this.#dialog.close();
      return;
    }
    this.#status = "Loading\u2026";
    this.#stop = new AbortController();
    setText(this.#dialog.querySelector("h2"), topic);
    if (!this.#dialog.open) this.#dialog.showModal();
    this.#drawPlots();
    this.#follow(this.#stop.signal);
  }

  draw(problem) {
    if (!this.#dialog.open) return;
    for (const row of this.#rows) {
      setText(this.#items.get(row.name).element.querySelector(".age"), age(this.#now() - timeOf(row)));
    }
    for (const button of this.#dialog.querySelectorAll(".ranges button")) {
      button.ariaPressed = String(button.value === this.#range);
    }
    setText(this.#dialog.querySelector(".problem"), problem);
    setText(this.#dialog.querySelector(".status"), this.#status);
  }

  async #follow(signal) {
    let isCharting = false;
    for (; !signal.aborted; await pause(POLL_MS)) {
      // The page's own request reports a failure.
      const asked = { topic: this.topic, after: "" };
      const answer = await this.#api.get("current", asked, { signal }).catch((error) => error);
      if (signal.aborted) return;
      if (answer.status === 403) this.#status = sentence(answer.message);
      if (!answer.rows) continue;
      if (answer.rows.length > 0) this.#take(answer.rows);
      else if (answer.complete && !isCharting) this.#status = "No record of this device is left.";
      if (this.#rows.length > 0 && !isCharting) this.#chart(signal);
      isCharting ||= this.#rows.length > 0;
    }
  }

  async #chart(signal) {
    const silence = this.#now() - this.#rows.reduce((last, row) => Math.max(last, timeOf(row)), 0);
    this.#range ??= Object.keys(RANGES).slice(1).find((name) => RANGES[name] > 1.2 * silence) ?? "all";
    const past = new Past(this.#api, this.topic, RANGES[this.#range]);
    for (; !signal.aborted; await pause(EXTEND_MS)) {
      if (document.hidden) continue;
      const failure = await past.extend(this.#now(), signal).catch((error) => error);
      if (signal.aborted) return;
      if (failure) {
        this.#status = sentence(`the charts cannot be read: ${failure.message}`);
        if (failure.status === 400) return;
        continue;
      }
      const notes = past.buckets.size === 0 ? ["there are no numbers in this range"] : [];
      if (past.hasWildTimes(this.#now())) notes.push("some records' times are far off; the CSV has them all");
      this.#status = [...notes, ...past.warnings].map(sentence).join(" ");
      this.#past = past;
      this.#drawPlots();
    }
  }

  #take(rows) {
    const former = this.#items;
    this.#rows = rows;
    const itemOf = (name) => former.get(name) ?? { element: clone("detail-reading") };
    this.#items = new Map(rows.map(({ name }) => [name, itemOf(name)]));
    for (const row of rows) {
      const { element } = this.#items.get(row.name);
      element.className = `full ${hueOf(row.name)}`;
      setText(element.querySelector(".label"), row.name);
      setText(element.querySelector(".value"), fullValue(row));
      element.querySelector(".age").title = timeOf(row) ? moment(timeOf(row)) : "";
    }
    if (former.size === rows.length && rows.every(({ name }) => former.has(name))) return;
    this.#list.replaceChildren(...[...this.#items.values()].map(({ element }) => element));
  }

  #drawPlots() {
    const [now, width] = [this.#now(), this.#list.clientWidth];
    const lines = [...this.#items].map(([name, item]) => [item, this.#past?.pointsOf(name, now) ?? []]);
    const drawn = lines.map(([, points]) => points).filter((points) => points.length > 0);
    const first = Math.min(...drawn.map((points) => points[0].time));
    const to = Math.max(now, ...drawn.map((points) => points.at(-1).time));
    const from = Math.min(first, this.#range === "all" ? to - 1000 : now - RANGES[this.#range]);
    for (const [item, points] of lines) {
      if (points.length > 0 && !item.plot) item.element.append((item.plot = new Plot()).element);
      if (item.plot) item.plot.element.hidden = points.length === 0;
      if (points.length > 0) item.plot.draw(points, { from, to, every: this.#past.every, width });
    }
  }

  async #download() {
    const asked = { topic: this.topic, since: this.#range === "all" ? undefined : this.#range };
    try {
      const link = document.createElement("a");
      link.href = URL.createObjectURL(await this.#api.get("history", asked, { accept: "text/csv" }));
      link.download = `${asked.topic.replace(/[^\p{L}\p{N}-]+/gu, "_")}.csv`;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    } catch (error) {
      alert(sentence(`the download has failed: ${error.message}`));
    }
  }
}

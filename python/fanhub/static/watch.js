// Keeps a Fleet in step with the server's /current, and says what is wrong if it cannot.

import { pause } from "./api.js";
import { Fleet } from "./fleet.js";

const POLL_MS = 1000;
const FILLING_MS = 200;
const TIMEOUT_MS = 10_000;
// A busier fleet is asked for less often, and the cards in view meanwhile by name.
const ROWS_A_SECOND = 5000;
const MOST_NAME_LETTERS = 4000;
const LONGEST_TEXT = 200;
// Each of a server's workers counts its changes for itself.
const MOST_WORKERS = 64;

export class Watch {
  fleet = new Fleet();
  // The last answer, without its rows; or why there is none.
  status;
  failure;
  // Whether it has had all of the past.
  isComplete = false;

  #afters = new Map();
  #clockOffset = 0;
  #stop = new AbortController();

  // `page` has `topicsInView()` and `onChange()`.
  constructor(api, page) {
    this.api = api;
    this.#follow(page);
  }

  // By the server's clock.
  now = () => Date.now() + this.#clockOffset;

  close() {
    this.#stop.abort();
  }

  async #follow(page) {
    let dueAt = 0;
    while (!this.#stop.signal.aborted) {
      try {
        if (document.hidden && this.status) {
          dueAt = 0;
        } else if (performance.now() >= dueAt || !this.isComplete || this.failure) {
          const rows = await this.#askForChanges();
          dueAt = performance.now() + (1000 * rows) / ROWS_A_SECOND;
        } else {
          await this.#askFor(page.topicsInView());
        }
        this.failure = undefined;
      } catch (error) {
        [this.failure, this.status] = [error, undefined];
      }
      if (this.#stop.signal.aborted) return;
      page.onChange();
      await pause(this.isComplete || !this.status?.connected ? POLL_MS : FILLING_MS);
    }
  }

  async #askForChanges() {
    const answer = await this.#get({ after: [...this.#afters.values()].join() });
    const [worker] = answer.after.split(".");
    this.#afters.delete(worker);
    this.#afters.set(worker, answer.after);
    if (this.#afters.size > MOST_WORKERS) this.#afters.delete(this.#afters.keys().next().value);
    this.isComplete ||= answer.complete && !answer.more;
    return answer.rows.length;
  }

  #askFor(topics) {
    let room = MOST_NAME_LETTERS;
    const topic = topics.filter((each) => (room -= encodeURIComponent(each).length + 7) >= 0);
    return topic.length > 0 && this.#get({ topic, after: "" });
  }

  async #get(parameters) {
    const options = { signal: this.#stop.signal, timeout: TIMEOUT_MS };
    const answer = await this.api.get("current", { ...parameters, cut: LONGEST_TEXT }, options);
    this.#clockOffset = answer.now - Date.now();
    this.fleet.take(answer.rows);
    this.status = { ...answer, rows: undefined };
    return answer;
  }
}

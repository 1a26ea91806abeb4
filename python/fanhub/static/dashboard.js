// The dashboard: follows the hub, and keeps the page in step with it.

import { Detail, Grid, Sparkline, setText } from "./cards.js";
import { ALL, connect } from "./fanhub.js";
import { Fleet, POINTS } from "./fleet.js";

const DRAW_MS = 200;
const STATUS_MS = 1000;
// How many records it takes to see which field, if any, `latest` should go by.
const SURVEY = 1000;
const TOKEN_KEY = `fanhub token ${location.pathname}`;
const STATES = {
  connecting: "Connecting",
  open: "Live",
  reconnecting: "Reconnecting",
  closed: "Disconnected",
};

const $ = (selector) => document.querySelector(selector);
const count = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 }).format;
const filter = $("#filter");
const signIn = $("#sign-in");
const detail = new Detail($("#detail"));
const grid = new Grid($("#fleet"), (device) => detail.open(device));

class Figure {
  #number;
  #sparkline = new Sparkline();
  #points = [];

  constructor(element) {
    this.#number = element.querySelector("b");
    element.append(this.#sparkline.element);
  }

  add(value) {
    if (this.#points.push(value) > POINTS) this.#points.shift();
    setText(this.#number, count(value));
    this.#sparkline.draw(this.#points, 0);
  }

  blank() {
    setText(this.#number, "–");
  }
}

const figures = {
  entries: new Figure($("#entries")),
  received: new Figure($("#received")),
  lag: new Figure($("#lag")),
};

// All that was learnt with one token. Another token starts from nothing.
class Watch {
  fleet = new Fleet();
  status;
  notice = "";

  #token;
  #subscription;
  #latest;
  #received = 0;
  #sample;

  constructor(token) {
    this.#token = token;
    this.hub = connect("ws", {
      token,
      onState: (state, cause) => {
        if (state !== "open") this.#forgetStatus();
        if (cause) this.#askIfRefused();
      },
      onError: (error) => (this.notice = error.message),
    });
    this.#poll();
  }

  async #poll() {
    while (this.hub.state !== "closed") {
      await this.hub.status().then(
        (status) => this.#take(status),
        () => this.#forgetStatus(),
      );
      await new Promise((resolve) => setTimeout(resolve, STATUS_MS));
    }
  }

  #take(status) {
    this.status = status;
    this.#subscription ??= this.#subscribe(status.retain);
    const last = this.#sample;
    this.#sample = { at: performance.now(), entries: status.entries, received: this.#received };
    figures.lag.add(status.lagMs);
    // The first sample comes before the snapshot, which is no part of any rate.
    if (!last?.received && this.#received && status.retain) return;
    for (const key of last ? ["entries", "received"] : []) {
      figures[key].add(((this.#sample[key] - last[key]) * 1000) / (this.#sample.at - last.at));
    }
  }

  #forgetStatus() {
    this.status = this.#sample = undefined;
    for (const figure of Object.values(figures)) figure.blank();
  }

  #subscribe(retain, since) {
    if (typeof retain === "string") this.#latest = this.fleet.nameField = retain;
    const take = ({ topic, data, position }) => {
      this.fleet.take(topic, data, performance.now());
      if (++this.#received < SURVEY || this.#latest || !position) return;
      this.#latest = this.fleet.nameField ?? true;
      this.#subscription.close();
      this.#subscription = this.#subscribe(retain, position);
    };
    return this.hub.subscribe(ALL, take, {
      since,
      snapshot: Boolean(retain) && !since,
      latest: this.#latest,
      onGap: ({ reason }) => {
        const time = new Date().toLocaleTimeString();
        this.notice = `Records were missed before ${time} (${reason}).`;
        if (!retain) return;
        // The next status brings a new snapshot, so that no quiet device stays stale.
        this.#subscription.close();
        this.#subscription = undefined;
      },
    });
  }

  // A WebSocket does not tell a refusal from an outage, and a plain request does.
  async #askIfRefused() {
    const headers = this.#token ? { Authorization: `Bearer ${encodeURI(this.#token)}` } : {};
    const response = await fetch("ws", { headers, cache: "no-store" }).catch(() => undefined);
    if (response?.status !== 403 || this !== watch) return;
    this.hub.close();
    this.fleet = new Fleet();
    this.notice = "";
    detail.close();
    sessionStorage.removeItem(TOKEN_KEY);
    const why = this.#token ? "That token is not valid, or has expired." : "Paste yours here.";
    setText(signIn.querySelector("p"), why);
    signIn.hidden = false;
    signIn.elements.token.focus();
  }
}

let watch;
let shown = {};

function start(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  signIn.hidden = true;
  detail.close();
  watch?.hub.close();
  watch = new Watch(token);
}

// Takes it out of the address, where it would be copied and bookmarked.
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname + location.search);
  return token;
}

function draw() {
  const { fleet, hub, status, notice } = watch;
  const text = filter.value;
  if (shown.fleet !== fleet || shown.edition !== fleet.edition || shown.text !== text) {
    shown = { fleet, edition: fleet.edition, text, devices: fleet.matching(text) };
  }
  const [matching, all] = [shown.devices.length, fleet.devices.length];
  grid.draw(shown.devices, fleet.mostReadings, text, performance.now());
  detail.draw();

  const cutOff = status?.connected === false;
  $("#state").className = cutOff ? "reconnecting" : hub.state;
  setText($("#state"), cutOff ? "Redis is unreachable" : STATES[hub.state]);
  setText($("#devices b"), count(matching));
  const note = fleet.evicted ? "most recently heard" : "";
  setText($("#devices small"), matching < all ? `of ${count(all)} ${note}` : note);
  setText($("#notice"), notice);
  $("#notice").hidden = !notice;

  $("#empty").hidden = matching > 0 || (all === 0 && !status);
  setText($("#empty h2"), all ? "Nothing matches the filter" : "Waiting for records");
  const advice = status?.retain ? "" : " With retain, the hub would send their last values at once.";
  setText($("#empty p"), all ? "" : `Devices appear here as they publish.${advice}`);
}

let frame;
function drawSoon() {
  frame ??= requestAnimationFrame(() => {
    frame = undefined;
    draw();
  });
}

signIn.onsubmit = (event) => {
  event.preventDefault();
  start(signIn.elements.token.value.trim().replace(/^Bearer +/i, ""));
  signIn.reset();
};
filter.oninput = () => {
  scrollTo(0, 0);
  drawSoon();
};
$("#notice").onclick = () => (watch.notice = "");
addEventListener("hashchange", () => {
  const token = takeTokenFromAddress();
  if (token) start(token);
});
addEventListener("scroll", drawSoon);
addEventListener("resize", drawSoon);
setInterval(drawSoon, DRAW_MS);

const query = new URLSearchParams(location.search);
filter.value = query.get("filter") ?? query.get("topic") ?? "";
start(takeTokenFromAddress() ?? sessionStorage.getItem(TOKEN_KEY));

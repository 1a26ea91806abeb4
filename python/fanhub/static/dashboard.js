// The dashboard: keeps the page in step with the hub, and with the address.

import { Api } from "./api.js";
import { Grid, Sparkline } from "./cards.js";
import { Detail } from "./detail.js";
import { POINTS } from "./fleet.js";
import { count, sentence, setText } from "./format.js";
import { Watch } from "./watch.js";

const DRAW_MS = 500;
const TOKEN_KEY = `fanhub token ${location.pathname}`;
// Servers and proxies may hang up on a header of about this size.
const LONG_TOKEN = 8000;

const $ = (selector) => document.querySelector(selector);
const [filter, order, staleAfter, signIn] = ["#filter", "#order", "#stale-after", "#sign-in"].map($);
const grid = new Grid($("#fleet"), ({ topic }) => navigate({ device: topic }, "pushState"));
const detail = new Detail($("#detail"), () => watch?.now() ?? Date.now(), (range) => navigate({ range }));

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
    setText(this.#number, "\u2013");
  }
}

const figures = { entries: new Figure($("#entries")), lag: new Figure($("#lag")) };
let watch;
let sample;
let shown = {};
let dismissed;

// The address holds the viewer's place: `filter`, `order`, `stale`, `device` and `range`.
function navigate(changes, method = "replaceState") {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history[method](method === "pushState" ? { opened: true } : history.state, "", url);
  followAddress();
}

function followAddress() {
  const query = new URLSearchParams(location.search);
  const text = query.get("filter") ?? query.get("topic") ?? "";
  if (filter.value !== text) filter.value = text;
  for (const [select, name] of [[order, "order"], [staleAfter, "stale"]]) {
    select.value = query.get(name) ?? "";
    if (select.selectedIndex < 0) select.value = select.dataset.usual;
  }
  detail.show(watch?.api, (watch && query.get("device")) || undefined, query.get("range"));
  drawSoon();
}

// All that was learnt with one token is dropped with it.
function start(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  signIn.hidden = true;
  watch?.close();
  watch = new Watch(new Api(token), { topicsInView: () => grid.topicsInView, onChange: takeStatus });
  followAddress();
}

function askForToken(why) {
  watch?.close();
  watch = undefined;
  sessionStorage.removeItem(TOKEN_KEY);
  setText(signIn.querySelector("p"), why);
  signIn.hidden = false;
  followAddress();
  signIn.elements.token.focus();
}

function takeStatus() {
  const { status, failure, api } = watch;
  if (failure?.status === 403 && failure.message.includes("not authorized")) {
    askForToken(api.token ? "That token is not valid, or has expired." : "Paste yours here.");
  } else if (failure && api.token && (failure.status === 431 || api.token.length > LONG_TOKEN)) {
    askForToken("That token is too long for the server, or for a proxy before it.");
  }
  if (!status) {
    for (const figure of Object.values(figures)) figure.blank();
    sample = undefined;
  } else if (!sample || status.now - sample.now >= 900) {
    const rate = sample && ((status.entries - sample.entries) * 1000) / (status.now - sample.now);
    if (rate >= 0) figures.entries.add(rate);
    figures.lag.add(status.lag_ms);
    sample = status;
  }
  drawSoon();
}

// Takes it out of the address, where it would be copied and bookmarked.
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname + location.search);
  return token;
}

// The badge's class and words, and what keeps the page from being live.
function stateOf({ status, failure }) {
  const old = "The values shown may be out of date.";
  if (failure?.status === 403) return ["closed", "Refused", sentence(failure.message)];
  if (failure) return ["reconnecting", "Reconnecting", `${sentence(failure.message)} ${old}`];
  if (!status) return ["connecting", "Connecting", ""];
  if (!status.connected) {
    const cause = sentence(status.error ?? "Redis does not answer");
    return ["reconnecting", "Redis is unreachable", `${cause} ${old} The server keeps trying.`];
  }
  return ["open", "Live", status.error ? sentence(status.error) : ""];
}

function devicesInOrder(fleet, isStale) {
  const text = filter.value;
  if (shown.fleet !== fleet || shown.edition !== fleet?.edition || shown.text !== text) {
    shown = { fleet, edition: fleet?.edition, text, devices: fleet?.matching(text) ?? [] };
  }
  const stale = shown.devices.filter(isStale);
  if (order.value !== "stale") return [shown.devices, stale];
  stale.sort((a, b) => a.time - b.time);
  return [stale.concat(shown.devices.filter((device) => !isStale(device))), stale];
}

function drawEmpty(matching, all, problem) {
  const { status, isComplete } = watch ?? {};
  const doubts = [problem, ...(status?.warnings ?? []).map(sentence)].filter(Boolean);
  let words = ["Waiting for records", "Devices appear here as they publish."];
  if (all) words = ["Nothing matches the filter", isComplete ? "" : "The stream is still being read."];
  else if (status?.connected && doubts.length > 0) {
    const advice = "`fanhub inspect --flags` lists the streams, and the options that read them.";
    words = ["No device can be shown", [...doubts, advice].join("\n")];
  } else if (!isComplete) words = ["Reading the stream", ""];
  $("#empty").hidden = matching > 0 || (!all && !status?.connected);
  setText($("#empty h2"), words[0]);
  setText($("#empty p"), words[1]);
}

function draw() {
  const { fleet, status } = watch ?? {};
  const [now, staleMs] = [watch?.now(), 1000 * staleAfter.value];
  const [devices, stale] = devicesInOrder(fleet, ({ time }) => now - time > staleMs);
  const view = { now, staleMs, filter: filter.value, fleet };
  grid.draw(devices, fleet?.mostReadings ?? 1, view);

  const [kind, words, problem] = watch ? stateOf(watch) : ["closed", "Signed out", ""];
  $("#state").className = kind;
  setText($("#state"), words);
  $("#sign-out").hidden = !watch?.api.token;
  detail.draw(problem);

  const all = fleet?.devices.length ?? 0;
  const note = fleet?.evicted ? "most recently heard" : watch?.isComplete === false && all ? "so far" : "";
  setText($("#devices b"), count(devices.length));
  setText($("#devices small"), devices.length < all ? `of ${count(all)} ${note}` : note);
  setText($("#stale b"), count(stale.length));
  drawEmpty(devices.length, all, problem);
  const warnings = all ? (status?.warnings ?? []).map(sentence).join(" ") : "";
  setText($("#problem"), all || kind !== "open" ? problem : "");
  setText($("#notice"), warnings === dismissed ? "" : warnings);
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
$("#sign-out").onclick = () => askForToken("You have signed out.");
filter.oninput = () => {
  scrollTo(0, 0);
  navigate({ filter: filter.value, topic: "" });
};
order.onchange = () => navigate({ order: order.value });
staleAfter.onchange = () => navigate({ stale: staleAfter.value });
$("#notice").onclick = () => (dismissed = $("#notice").textContent);
$("#detail").onclose = () => {
  if (detail.topic === undefined || $("#detail").open) return;
  if (history.state?.opened) history.back();
  else navigate({ device: "", range: "" });
};
addEventListener("hashchange", () => {
  const token = takeTokenFromAddress();
  if (token) start(token);
});
addEventListener("popstate", followAddress);
addEventListener("scroll", drawSoon);
addEventListener("resize", drawSoon);
setInterval(drawSoon, DRAW_MS);

start(takeTokenFromAddress() ?? sessionStorage.getItem(TOKEN_KEY));

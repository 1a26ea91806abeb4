// A client of fanhub's /ws protocol. fanhub.d.ts describes what is exported.

const FIRST_DELAY = 250;
const LONGEST_DELAY = 10_000;
// The server allows 64 KiB a message, and twice this burst and rate of requests.
const LIST_BYTES = 60_000;
// A request with a longer position is answered before the next is sent.
const SHORT_POSITION = 1000;
const TAG_LETTERS = 9;
const NAME_BYTES = 1024;
const MOST_PATTERNS = 100;
const BURST = 1000;
const REQUEST_MS = 20;
const FILTER_BYTES = 16_384;
const SUBSCRIBE_OPTIONS = "where since snapshot latest time throttle onGap onError".split(" ");
const TOO_FAST = 1013;
const FINAL_CODES = new Set([1002, 1007, 1009]);
const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;

export class FanhubError extends Error {
  name = "FanhubError";

  constructor(message, details) {
    super(message);
    Object.assign(this, details);
  }
}

export const prefix = (start) => Object.freeze({ prefix: start });
export const match = (pattern) => Object.freeze({ match: pattern });
export const ALL = prefix("");

export function connect(url = new URL("ws", import.meta.url), options = {}) {
  return new Hub(url, options);
}

export function parse(json) {
  if (!/\d{16}/.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
      ? BigInt(source)
      : value,
  );
}

class Hub {
  #url;
  #options;
  // An event does not say whose it is, so no two subscriptions of a link overlap.
  #links = [];
  #state = "connecting";

  constructor(url, options) {
    if (url?.constructor === Object) throw new TypeError("connect's options come after the URL");
    checkOptions(options, ["token", "heartbeat", "onState", "onError"]);
    const { heartbeat = 10_000, onError = console.error } = options;
    if (!(heartbeat >= 100 && heartbeat < 2 ** 31)) {
      throw new RangeError("heartbeat is in milliseconds, from 100");
    }
    this.#url = new URL(url, globalThis.location?.href);
    this.#url.protocol = this.#url.protocol.replace("http", "ws");
    this.#url.hash = "";
    if (!/^wss?:$/.test(this.#url.protocol)) {
      throw new TypeError("the URL must be relative, or start with ws://, wss:// or http(s)://");
    }
    this.#options = { ...options, heartbeat, onError };
    this.#addLink();
  }

  get state() {
    return this.#state;
  }

  subscribe(topics, handler, options = {}) {
    if (this.#state === "closed") throw new FanhubError("the connection is closed");
    if (typeof handler !== "function") throw new TypeError("the handler must be a function");
    const member = new Member(new Selection(topics), handler, options, this.#options.onError);
    const link = this.#links.find((each) => each.admits(member)) ?? this.#addLink();
    link.add(member);
    return {
      ready: member.ready.promise,
      get position() {
        return member.cursor.snapshot ? null : positionOf(member.cursor);
      },
      close: () => link.remove(member),
    };
  }

  status() {
    return this.#links[0].status();
  }

  close() {
    this.#end();
  }

  #addLink() {
    const link = new Link(this.#url, this.#options, {
      changed: (cause) => this.#review(cause),
      failed: (error) => {
        this.#end(error);
        call(this.#options.onError, error);
      },
      emptied: () => {
        if (link === this.#links[0]) return;
        link.close();
        this.#links = this.#links.filter((each) => each !== link);
        this.#review();
      },
    });
    this.#links.push(link);
    return link;
  }

  #review(cause) {
    if (this.#state === "closed") return;
    if (this.#links.some((link) => link.broken)) this.#enter("reconnecting", cause);
    else if (this.#links[0].open) this.#enter("open");
  }

  #end(cause) {
    if (this.#state === "closed") return;
    for (const link of this.#links) link.close();
    this.#enter("closed", cause);
  }

  #enter(state, cause) {
    if (state === this.#state && !cause) return;
    this.#state = state;
    call(this.#options.onState, state, cause);
  }
}

// Topics and prefixes, of which none covers another, and patterns.
class Selection {
  constructor(wanted) {
    const items = typeof wanted === "object" && wanted?.[Symbol.iterator] ? [...wanted] : [wanted];
    if (items.length === 0) throw new TypeError("there are no topics to subscribe to");
    const isPrefix = (item) => typeof item?.prefix === "string";
    const starts = [];
    for (const start of items.filter(isPrefix).map((item) => item.prefix).sort()) {
      if (starts.length === 0 || !start.startsWith(starts.at(-1))) starts.push(start);
    }
    const isMatch = (item) => typeof item?.match === "string";
    const topics = items.filter((item) => !isPrefix(item) && !isMatch(item)).map(topicText);
    this.matches = new Set(items.filter(isMatch).map((item) => checkPattern(item.match)));
    if (this.matches.size > MOST_PATTERNS) throw new RangeError(`over ${MOST_PATTERNS} patterns`);
    this.prefixes = new Set(starts);
    this.topics = new Set(topics.filter((topic) => !starts.some((s) => topic.startsWith(s))));

    const names = [...this.topics, ...starts, ...this.matches];
    if (!names.every((name) => name.isWellFormed())) {
      throw new TypeError("a topic or prefix has half of a surrogate pair");
    }
    // The server would refuse the whole request, which may hold other subscriptions.
    if (names.some((name) => sizeOf(name) > NAME_BYTES)) {
      throw new RangeError(`a topic or prefix is over ${NAME_BYTES} bytes`);
    }
    this.bytes = sizeOf(JSON.stringify(names));
    if (this.bytes > LIST_BYTES) {
      throw new RangeError(`the topics' names pass ${LIST_BYTES} bytes; use prefixes`);
    }
  }
}

// A subscription, as its link sees it.
class Member {
  ready = deferred();

  constructor(selection, handler, options, onError) {
    checkOptions(options, SUBSCRIBE_OPTIONS);
    const { where, since, snapshot, latest, time, throttle } = options;
    if (throttle != null && !(typeof throttle === "number" && throttle >= 0 && throttle <= 3600)) {
      throw new RangeError("throttle is in seconds, from 0 to 3600");
    }
    if (since instanceof Date && Number.isNaN(+since)) throw new RangeError("since is no date");
    if (since != null && snapshot) throw new TypeError("give since or snapshot, not both");
    this.selection = selection;
    this.handler = handler;
    this.onError = options.onError ?? onError;
    this.onGap =
      options.onGap ??
      ((gap) => call(this.onError, new FanhubError(`records may be missing: ${gap.reason}`, gap)));
    // Members that are asked for in one request share a cursor. It is live once that is answered.
    this.cursor = {
      since: since == null ? null : String(since instanceof Date ? +since : since),
      snapshot: Boolean(snapshot),
      latest: latest || null,
      time: Boolean(time),
      throttle: throttle || null,
      where: where == null ? null : filterText(where),
      position: null,
      // The marks that events have brought since, by their streams' tags.
      marks: null,
      begun: false,
      live: false,
    };
    this.filterBytes = where == null ? 0 : sizeOf(JSON.stringify(this.cursor.where));
    if (selection.bytes + this.filterBytes > LIST_BYTES) {
      throw new RangeError(`the topics' names and where pass ${LIST_BYTES} bytes`);
    }
  }
}

// One socket at a time, and the subscriptions that it carries.
class Link {
  open = false;
  broken = false;

  #url;
  #options;
  #owner;
  #members = new Set();
  #topics = new Map();
  #prefixes = new Map();
  #matches = new Map();
  #failures = 0;
  #closed = false;
  // The rest belongs to the present socket.
  #socket;
  #openedAt;
  #timer;
  #heard = false;
  #joining = new Set();
  #leaving = new Set();
  #unanswered = [];
  // The last position that an answer has had. A long one is not repeated.
  #started = null;
  #status;
  #allowance = BURST;
  #refill;

  constructor(url, options, owner) {
    this.#url = url;
    this.#options = options;
    this.#owner = owner;
    queueMicrotask(() => this.#dial());
  }

  admits({ selection }) {
    if (this.#matches.size + selection.matches.size > MOST_PATTERNS) return false;
    for (const name of [...selection.topics, ...selection.prefixes]) {
      if (this.#route(name)) return false;
    }
    for (const pattern of this.#matches.keys()) {
      if ([...selection.prefixes].some((start) => matchesStart(pattern, start))) return false;
    }
    for (const pattern of selection.matches) {
      if ([...this.#topics.keys()].some((topic) => matchesTopic(pattern, topic))) return false;
      if ([...this.#prefixes.keys()].some((start) => matchesStart(pattern, start))) return false;
      if ([...this.#matches.keys()].some((other) => mayOverlap(pattern, other))) return false;
    }
    for (const start of selection.prefixes) {
      for (const name of [...this.#topics.keys(), ...this.#prefixes.keys()]) {
        if (name.startsWith(start)) return false;
      }
    }
    return true;
  }

  add(member) {
    this.#members.add(member);
    for (const topic of member.selection.topics) this.#topics.set(topic, member);
    for (const start of member.selection.prefixes) this.#prefixes.set(start, member);
    for (const pattern of member.selection.matches) this.#matches.set(pattern, member);
    this.#joining.add(member);
    queueMicrotask(() => this.#flush());
  }

  remove(member, why = new FanhubError("the subscription is closed")) {
    if (!this.#members.delete(member)) return;
    for (const topic of member.selection.topics) this.#topics.delete(topic);
    for (const start of member.selection.prefixes) this.#prefixes.delete(start);
    for (const pattern of member.selection.matches) this.#matches.delete(pattern);
    if (!this.#joining.delete(member)) this.#leaving.add(member);
    // The others of its request go on, and its position must not.
    member.cursor = { ...settled(member.cursor), live: false };
    member.ready.reject(why);
    queueMicrotask(() => this.#flush());
    if (this.#members.size === 0 && !this.#closed) this.#owner.emptied();
  }

  status() {
    if (this.#closed) return Promise.reject(new FanhubError("the connection is closed"));
    const { promise } = (this.#status ??= deferred());
    this.#flush();
    return promise;
  }

  close() {
    this.#closed = true;
    this.#hangUp(new FanhubError("the connection is closed"));
    for (const member of this.#members) this.remove(member);
  }

  async #dial() {
    let socket;
    try {
      if (this.#closed) return;
      const { token: source } = this.#options;
      const token = await (typeof source === "function" ? source() : source);
      if (this.#closed) return;
      // The browser's own error would quote the token.
      if (token && !SUBPROTOCOL.test(token)) {
        throw new TypeError("a token must be text without spaces or separators, such as a JWT");
      }
      socket = new WebSocket(this.#url, token ? ["bearer", token] : []);
    } catch (cause) {
      if (this.#closed) return;
      const error = new FanhubError(`cannot connect: ${cause?.message ?? cause}`, { cause });
      this.#retry(error);
      call(this.#options.onError, error);
      return;
    }
    this.#socket = socket;
    this.#heard = true;
    this.#timer = setInterval(() => this.#beat(), this.#options.heartbeat);
    socket.onopen = () => {
      this.open = this.#heard = true;
      this.broken = false;
      this.#openedAt = performance.now();
      this.#flush();
      this.#owner.changed();
    };
    socket.onmessage = ({ data }) => {
      this.#heard = true;
      this.#receive(parse(data));
    };
    socket.onclose = ({ code, reason }) => {
      const why = reason || (this.open ? "the link broke" : "no answer, or a refusal");
      const error = new FanhubError(`${why} (${code})`, { code });
      if (FINAL_CODES.has(code)) this.#owner.failed(error);
      else this.#retry(error);
    };
    // In Node.js 22 no close event follows a failure to connect.
    socket.onerror = () => this.open || socket.onclose?.({ code: 1006 });
  }

  #beat() {
    if (!this.#heard) {
      this.#retry(new FanhubError("the server has gone silent", { code: 1006 }));
      return;
    }
    this.#heard = false;
    this.status();
  }

  #retry(error) {
    // A server that accepts sockets only to drop them earns no quick return.
    if (this.open && performance.now() - this.#openedAt > 1000) this.#failures = 0;
    if (error.code === TOO_FAST) this.#failures = Math.max(this.#failures, 4);
    const delay = Math.min(FIRST_DELAY * 2 ** this.#failures++, LONGEST_DELAY);
    this.#hangUp(error);
    this.broken = true;
    this.#timer = setTimeout(() => this.#dial(), (delay * (1 + Math.random())) / 2);
    this.#owner.changed(error);
  }

  #hangUp(error) {
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    clearTimeout(this.#timer);
    clearInterval(this.#refill);
    this.#status?.reject(error);
    this.#socket = this.#status = this.#refill = undefined;
    this.open = false;
    this.#allowance = BURST;
    this.#unanswered = [];
    this.#leaving.clear();
    this.#joining = new Set(this.#members);
    for (const member of this.#members) settled(member.cursor).live = false;
  }

  // Sends what waits, as far as the request rate allows. The rest gathers into longer lists.
  #flush() {
    while (this.open && this.#allowance > 0) {
      const request = this.#nextRequest();
      if (!request) return;
      this.#socket.send(JSON.stringify(request));
      this.#allowance--;
      this.#refill ??= setInterval(() => this.#earn(), REQUEST_MS);
    }
  }

  #earn() {
    if (++this.#allowance === BURST) {
      clearInterval(this.#refill);
      this.#refill = undefined;
    }
    this.#flush();
  }

  #nextRequest() {
    if (this.#status && !this.#status.asked) {
      this.#status.asked = true;
      return { op: "status" };
    }
    // Leavers go first, since a joiner may have taken over their topics.
    if (this.#leaving.size > 0) return { op: "unsubscribe", ...lists(takeSome(this.#leaving)) };
    if (this.#joining.size === 0 || this.#unanswered.at(-1)?.long) return undefined;

    const [first] = this.#joining;
    const alike = ({ cursor }) => Object.keys(cursor).every((k) => cursor[k] === first.cursor[k]);
    const members = takeSome(this.#joining, alike);
    const cursor = { ...first.cursor };
    for (const member of members) member.cursor = cursor;
    const names = lists(members);
    const start = cursor.snapshot ? { snapshot: true } : { since: cursor.position ?? cursor.since };
    const long = start.since?.length > SHORT_POSITION;
    this.#unanswered.push({ members, cursor, long, owed: Object.values(names).flat().length });
    const { where, latest, time, throttle } = cursor;
    return { op: "subscribe", ...names, where, latest, time, throttle, ...start };
  }

  #receive(message) {
    const { op, topic, pos } = message;
    if (op === "event") {
      const member = this.#route(topic);
      // Until its request is answered, events of its topics are a closed subscription's.
      if (!member?.cursor.live) return;
      advance(member.cursor, pos);
      if (message.mark) addMark(member.cursor, message.mark);
      const event = { topic, data: message.data, position: pos };
      if (member.cursor.time) event.time = message.time === null ? null : new Date(message.time);
      call(member.handler, event);
    } else if (op === "position") {
      for (const { cursor } of this.#members) if (cursor.live) advance(cursor, pos);
    } else if (op === "gap") {
      const member = this.#memberOf(message);
      const gap = { ...subject(message), reason: message.reason };
      if (member?.cursor.live) call(member.onGap, gap);
    } else if (op === "status") {
      const { connected, entries, retain, lag_ms: lagMs } = message;
      this.#status?.resolve({ connected, entries, retain, lagMs });
      this.#status = undefined;
    } else if (op === "subscribed" || op === "error") {
      this.#answer(message);
      this.#flush();
    }
  }

  #answer(message) {
    const request = this.#unanswered[0];
    const name = message.topic ?? message.prefix ?? message.match;
    const error = message.op === "error" && new FanhubError(message.message, subject(message));
    if (!request) {
      if (error) call(this.#options.onError, error);
      return;
    }
    const { cursor } = request;
    if (!error) this.#started = message.pos ?? this.#started;
    const isItsOwn = (member) => member?.cursor === cursor && this.#members.has(member);
    const concerned = name === undefined ? request.members : [this.#memberOf(message)];
    if (name === undefined || --request.owed === 0) this.#unanswered.shift();

    if (!error && !cursor.live) {
      // A snapshot that was cut short starts afresh.
      request.restarted = cursor.begun && cursor.snapshot;
      cursor.position = this.#started;
      cursor.live = cursor.begun = true;
    }
    for (const member of concerned.filter(isItsOwn)) {
      if (error) {
        this.#refuse(member, message, error);
      } else {
        member.ready.resolve();
        if (request.restarted) call(member.onGap, { ...subject(message), reason: "restarted" });
      }
    }
  }

  #refuse(member, { topic, prefix: start, match: pattern }, error) {
    const { topics, prefixes, matches } = member.selection;
    const name = topic ?? start ?? pattern;
    if (name === undefined || topics.size + prefixes.size + matches.size === 1) {
      this.remove(member, error);
    } else if (pattern === undefined) {
      for (const names of [topics, prefixes, this.#topics, this.#prefixes]) names.delete(name);
    } else {
      for (const names of [matches, this.#matches]) names.delete(name);
    }
    call(member.onError, error);
  }

  #memberOf({ topic, prefix: start, match: pattern }) {
    return pattern === undefined ? this.#route(topic ?? start) : this.#matches.get(pattern);
  }

  #route(name) {
    const member = this.#topics.get(name);
    if (member) return member;
    for (const [start, each] of this.#prefixes) if (name.startsWith(start)) return each;
    for (const [pattern, each] of this.#matches) if (matchesTopic(pattern, name)) return each;
    return undefined;
  }
}

function advance(cursor, position) {
  if (position == null) return;
  cursor.position = position;
  cursor.marks = null;
  cursor.snapshot = false;
}

// Among many streams, an event has only its own stream's mark.
function addMark(cursor, mark) {
  (cursor.marks ??= new Map()).set(mark.slice(0, TAG_LETTERS), mark);
  cursor.snapshot = false;
}

function positionOf({ position, marks }) {
  if (!marks) return position;
  const kept = position.split(/(?=_)/).filter((part) => !marks.has(part.slice(0, TAG_LETTERS)));
  return [...kept, ...marks.values()].join("");
}

function settled(cursor) {
  return Object.assign(cursor, { position: positionOf(cursor), marks: null });
}

// Removes, and returns, as many of the wanted members as fit in a message.
function takeSome(members, wanted = () => true) {
  const taken = [];
  let room = LIST_BYTES;
  for (const member of members) {
    if (!wanted(member)) continue;
    if ((room -= member.selection.bytes) < member.filterBytes) break;
    members.delete(member);
    taken.push(member);
  }
  return taken;
}

function lists(members) {
  return {
    topics: members.flatMap(({ selection }) => [...selection.topics]),
    prefixes: members.flatMap(({ selection }) => [...selection.prefixes]),
    matches: members.flatMap(({ selection }) => [...selection.matches]),
  };
}

function subject(message) {
  const key = ["topic", "prefix", "match"].find((name) => name in message);
  return key ? { [key]: message[key] } : {};
}

// The server would refuse the whole request, which may hold other subscriptions.
function checkPattern(pattern) {
  const levels = pattern.split("/");
  const isValid = (level, i) =>
    !/[+#]/.test(level) || level === "+" || (level === "#" && i === levels.length - 1);
  if (pattern !== "" && levels.length <= 64 && levels.every(isValid)) return pattern;
  throw new TypeError(`"${pattern}" is no pattern: + is a whole level, and # the whole last one`);
}

// Whether a pattern agrees with these levels. `fits` compares one of its plain levels with one.
function agrees(pattern, levels, fits, goOn) {
  const own = pattern.split("/");
  if (/^[+#]/.test(pattern) && levels[0].startsWith("$")) return false;
  for (const [i, level] of own.entries()) {
    if (level === "#") return true;
    if (i === levels.length) return goOn;
    if (level !== "+" && !fits(level, levels[i], i === levels.length - 1)) return false;
  }
  return own.length === levels.length;
}

const matchesTopic = (pattern, topic) =>
  agrees(pattern, topic.split("/"), (own, level) => own === level, false);

const matchesStart = (pattern, start) =>
  agrees(pattern, start.split("/"), (own, it, last) => (last ? own.startsWith(it) : own === it), true);

function mayOverlap(pattern, other) {
  const open = other.endsWith("#");
  const levels = other.split("/").slice(0, open ? -1 : undefined);
  const fits = (own, level) => level === "+" || own === level;
  return levels.length === 0 || agrees(pattern, levels, fits, open);
}

// The server checks the conditions. JSON would drop or change the values that are refused here.
function filterText(where) {
  if (where.constructor !== Object) throw new TypeError("where must be an object of conditions");
  const text = JSON.stringify(where, function (name, value) {
    if (typeof value === "bigint") return JSON.rawJSON(String(value));
    if (value instanceof Set) return [...value];
    const isLost = typeof value === "number" ? !Number.isFinite(value) : value === undefined;
    if (isLost || typeof value === "function" || this[name] instanceof Date) {
      throw new TypeError(`where has ${this[name]} for ${name}`);
    }
    return value;
  });
  if (sizeOf(text) > FILTER_BYTES) {
    throw new RangeError(`where is over ${FILTER_BYTES} bytes`);
  }
  return text;
}

const sizeOf = (text) => new TextEncoder().encode(text).length;

function topicText(topic) {
  if (typeof topic === "bigint" || Number.isSafeInteger(topic)) return String(topic);
  if (typeof topic === "string" && topic !== "") return topic;
  throw new TypeError(
    `a topic is a string that is not empty, a safe integer, a bigint or a prefix, not "${topic}"`,
  );
}

function checkOptions(options, known) {
  const stranger = Object.keys(options).find((name) => !known.includes(name));
  if (stranger) throw new TypeError(`${stranger} is not one of the options: ${known.join(", ")}`);
}

// A promise that nobody has to wait for.
function deferred() {
  const result = {};
  result.promise = new Promise((resolve, reject) => Object.assign(result, { resolve, reject }));
  result.promise.catch(() => {});
  return result;
}

// A fault in the user's code must not disturb the other subscriptions.
function call(callback, ...values) {
  try {
    callback?.(...values);
  } catch (error) {
    console.error(error);
  }
}

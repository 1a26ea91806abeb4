/** A client of fanhub's /ws protocol, which reconnects and resumes by itself. */

/** A JSON value. An integer that a number cannot hold exactly is a bigint. */
export type Value = string | number | bigint | boolean | null | Value[] | Fields;
export type Fields = { [name: string]: Value };

export interface Prefix {
  readonly prefix: string;
}

export interface Match {
  readonly match: string;
}

/** A string is always an exact topic. */
export type Topic = string | number | bigint | Prefix | Match;

/** Selects the topics that start with this text. */
export function prefix(start: string): Prefix;

/** Selects topics as an MQTT filter does, such as "tele/+/SENSOR" or "plant/#". */
export function match(pattern: string): Match;

/** Selects every topic that the client may read. */
export const ALL: Prefix;

export interface HubEvent<Data = Fields> {
  topic: string;
  data: Data;
  /** Only with the option `time`. Null for a dispatched record that has none. */
  time?: Date | null;
  /** Null for a record that was dispatched or is from a snapshot, and with `latest`. */
  position: string | null;
}

/** Records of this topic, prefix or pattern may be missing here. Events go on. */
export interface Gap {
  topic?: string;
  prefix?: string;
  match?: string;
  reason: string;
}

export class FanhubError extends Error {
  private constructor();
  /** The topic, prefix or pattern that it concerns, if any. */
  topic?: string;
  prefix?: string;
  match?: string;
  /** A gap's reason, if there was no `onGap` to take it. */
  reason?: string;
  /** The WebSocket's close code, if it closed. */
  code?: number;
}

export type State = "connecting" | "open" | "reconnecting" | "closed";

export interface Status {
  /** Whether the server can read Redis. */
  connected: boolean;
  /** How far the server is from the stream's end. */
  lagMs: number;
  /** How many entries the server has read. */
  entries: number;
  /** The hub's `retain`, which snapshots need. */
  retain: string | boolean;
}

type Token = string | null | undefined;

export interface ConnectOptions {
  /** A function is called before each attempt to connect. If it throws, the attempt has failed. */
  token?: Token | (() => Token | Promise<Token>);
  /** Milliseconds between checks that the server still answers. The default is 10,000. */
  heartbeat?: number;
  /** Called on each change, and after each failed attempt. */
  onState?: (state: State, cause?: FanhubError) => void;
  /** The default is `console.error`. */
  onError?: (error: FanhubError) => void;
}

type Operand = string | number | bigint | boolean | null;
type Operands = Operand | readonly Operand[] | ReadonlySet<Operand>;
type Bound = string | number | bigint;

/** A value that a field equals, a list of which it equals any, or comparisons that all hold. */
export type Condition =
  | Operands
  | { lt?: Bound; le?: Bound; gt?: Bound; ge?: Bound; eq?: Operands; ne?: Operands };

export interface SubscribeOptions {
  /** Only records whose fields meet these, such as { Name: "speed", Value: { lt: 40 } }. */
  where?: { [path: string]: Condition } | null;
  /** A position, an entry id, a time, an age such as "30s", or "0" for all there is. */
  since?: string | number | Date | null;
  /** Start with the retained records. Not with `since`. */
  snapshot?: boolean;
  /** While behind, keep only the newest record per topic, or per topic and value of this field. */
  latest?: boolean | string | null;
  /** Receive at most one batch in this many seconds. With `latest`, this caps updates. */
  throttle?: number | null;
  /** Give each event its record's time, as the hub reads it. */
  time?: boolean;
  /** Without this, a gap goes to `onError`. */
  onGap?: (gap: Gap) => void;
  /** The default is the connection's. */
  onError?: (error: FanhubError) => void;
}

export interface Subscription {
  /** Resolves once the server has accepted any of its topics; rejects if it closes before that. */
  readonly ready: Promise<void>;
  /** The `since` that would go on from here. Null before `ready`, and until a snapshot is whole. */
  readonly position: string | null;
  /** The handler is not called after this. */
  close(): void;
}

export interface Hub {
  readonly state: State;
  /** Works in any state but "closed". The handler gets each record once, in order. */
  subscribe<Data = Fields>(
    topics: Topic | Iterable<Topic>,
    handler: (event: HubEvent<Data>) => void,
    options?: SubscribeOptions,
  ): Subscription;
  /** Asks the server. Rejects if the link, or the next attempt to connect, fails first. */
  status(): Promise<Status>;
  close(): void;
}

/** Starts to connect. The URL may be relative to the page; the default is `ws` beside this module. */
export function connect(url?: string | URL, options?: ConnectOptions): Hub;

/** `JSON.parse` with exact integers, for what `EventSource` and /ws/data deliver. */
export function parse(json: string): Value;

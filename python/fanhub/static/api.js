// The dashboard's requests to its server.

const TIMEOUT_MS = 130_000;

export class Refusal extends Error {
  // `status` is 0 if there was no answer.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class Api {
  #headers;

  constructor(token) {
    this.token = token;
    this.#headers = token ? { Authorization: `Bearer ${encodeURI(token.toWellFormed())}` } : {};
  }

  // A parameter that is an array is given once for each item, and one that is undefined not at all.
  async get(route, parameters, { accept = "application/json", signal, timeout = TIMEOUT_MS } = {}) {
    const query = new URLSearchParams();
    for (const [name, values] of Object.entries(parameters)) {
      for (const value of [values ?? []].flat()) query.append(name, value);
    }
    try {
      const response = await fetch(`${route}?${query}`, {
        headers: { ...this.#headers, Accept: accept },
        cache: "no-store",
        signal: AbortSignal.any([AbortSignal.timeout(timeout), signal].filter(Boolean)),
      });
      if (response.ok) return await (accept.endsWith("json") ? response.json() : response.blob());
      // A proxy's own answer is a page of HTML.
      const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
      const why = isOurs ? (await response.text()).trim() : `a proxy answered ${response.status}`;
      throw new Refusal(response.status, why);
    } catch (error) {
      throw error instanceof Refusal ? error : new Refusal(0, "the server cannot be reached");
    }
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

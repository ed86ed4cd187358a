// The client of /api/v1.

/** An answer other than 200. */
export class Problem extends Error {
  /**
   * @param {string} code
   * @param {string} detail
   */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** What this browser remembers. Unlike a cookie, it is kept from other ports of this host. */
export const kept = {
  /** @param {"token" | "name" | "theme" | "leaksSeen"} key */
  get: (key) => localStorage.getItem(`semel.${key}`) ?? "",
  /**
   * @param {"token" | "name" | "theme" | "leaksSeen"} key
   * @param {string} value
   */
  set: (key, value) => localStorage.setItem(`semel.${key}`, value),
};

/**
 * Parses JSON, keeping the spelling of any number that a float would change.
 * @param {string} text
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? (JSON.rawJSON?.(context.source) ?? value)
      : value;
  return JSON.parse(text, exact);
}

/** @typedef {Record<string, string | undefined>} Query */

/** @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * Returns the path of one thing, or of something under it.
 * @param {string} kind
 * @param {string} id
 */
export function pathOf(kind, id, under = "") {
  const dots = /^[./]+$/.test(id); // which a URL's path cannot carry
  return `${kind}/${dots ? "-" : encodeURIComponent(id)}${under && `/${under}`}${dots ? queryText({ id }) : ""}`;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  let reply;
  let text;
  try {
    reply = await fetch(`api/v1/${path}`, { ...options, headers: { Authorization: `Bearer ${kept.get("token")}` } });
    text = await reply.text();
  } catch {
    throw new Problem("offline", "semel control does not answer.");
  }
  if (reply.ok) return parse(text);
  if (reply.status === 401) dispatchEvent(new Event("semel:refused"));
  const ours = reply.headers.get("Content-Type") === "application/problem+json";
  const { code, detail } = ours ? parse(text) : { code: "offline", detail: `The answer was HTTP ${reply.status}.` };
  throw new Problem(code, detail);
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 */
export const get = (path, query = {}, signal = undefined) => request(path + queryText(query), { signal });

/**
 * @param {string} path
 * @param {object} body
 */
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

// The pieces that pages are built from.

import { queryText } from "./api.js";
import { h, icon } from "./dom.js";
import { capital, number, time } from "./format.js";

/**
 * The address of a page.
 * @param {string} section
 * @param {string | import("./api.js").Query} [which] one thing's ID, or a listing's filters
 */
export const href = (section, which = {}) =>
  `#/${section}${typeof which === "string" ? `/${encodeURIComponent(which)}` : queryText(which)}`;

/** @typedef {(id: string | undefined) => Child} Link */

/**
 * A call's ID starts with its time, so it is the end that tells calls apart.
 * @type {Link}
 */
export const callLink = (id) => id && h("a", { class: "id", href: href("calls", id), title: id }, `…${id.slice(-8)}`);
/** @type {Link} */
export const taskLink = (id) => id && h("a", { href: href("tasks", id), title: id }, id);
/** @type {Link} */
export const sessionLink = (id) => id && h("a", { href: href("sessions", id), title: id }, id);
/** @type {Link} */
export const agentLink = (agent) =>
  agent && h("a", { class: "quiet", href: href("calls", { agent }), title: agent }, agent);

/**
 * A sentence of Semel's own, with each call that it names as a link.
 * @param {string} [text]
 */
export const linked = (text = "") =>
  capital(text.replace(/'semel calls show ([0-9a-f-]{36})'/g, "$1"))
    .split(/([0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12})/)
    .map((part, i) => (i % 2 ? callLink(part) : part));

/**
 * @param {string} state which chooses the colour
 * @param {string} [text]
 */
export const badge = (state, text = state) => h("span", { class: "badge", "data-state": state }, capital(text));

/** @param {Child} text */
export const tag = (text) => h("span", "tag", text);

/** @param {api.Call} call */
export const callBadges = (call) => [
  badge(call.task_status),
  call.observed && tag("observed"),
  call.compensate_status === "done" ? tag("undone") : call.released && tag("released"),
];

/** @param {api.Event} event */
export const eventBadges = (event) => [
  event.outcome ? badge(event.outcome) : badge("refused", "leak stopped"),
  event.count > 1 && tag(`×${number(event.count)}`),
  event.observed && tag("only observed"),
];

/** @param {api.Event} event */
export function eventReason({ conflict, code, detail, outcome }) {
  const writer = conflict?.overtaken_by?.agent_id;
  const why = conflict
    ? `${conflict.resource} ${conflict.id}: ${conflict.changed || "it"} was changed${writer ? ` by ${writer}` : ""}`
    : detail || (outcome === "replayed" && "Given the first call's result");
  return h("span", { class: "reason", title: why || undefined }, outcome && code && [h("code", {}, code), " "], why);
}

/**
 * @param {Child} title
 * @param {Child} [about]
 * @param {Child} [aside]
 */
export const heading = (title, about, aside) =>
  h(
    "header",
    "heading",
    h("div", {}, h("h1", {}, title), about && h("p", {}, about)),
    aside && h("div", "actions", aside),
  );

/**
 * @param {{title: Child, about?: Child, aside?: Child}} head
 * @param {...Child} content
 */
export const card = ({ title, about, aside }, ...content) =>
  h("section", "card", h("header", {}, h("div", {}, h("h2", {}, title), about && h("p", {}, about)), aside), content);

/**
 * @param {import("./dom.js").Icon} picture
 * @param {string} title
 * @param {...Child} hint
 */
export const empty = (picture, title, ...hint) =>
  h("div", "empty", icon(picture), h("h2", {}, title), h("p", {}, hint));

/** @param {...Child} text */
export const remark = (...text) => h("p", "remark", text);

/**
 * @param {string} state
 * @param {string} title
 * @param {...Child} text
 */
export const notice = (state, title, ...text) =>
  h("div", { class: "notice", "data-state": state }, h("strong", {}, title), h("p", {}, text));

/**
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {"" | "primary" | "danger"} [kind]
 */
export const button = (text, onclick, kind = "") =>
  h("button", { type: "button", class: `button ${kind}`, onclick }, text);

/**
 * Names and values, less those that have no value.
 * @param {[string, Child][]} pairs
 */
export const facts = (pairs, kind = "facts") =>
  h(
    "dl",
    kind,
    pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/**
 * A column: its title, its cell, and its class.
 * @template T
 * @typedef {[string, (item: T) => Child, ("fit" | "number" | "wide" | "end")?]} Column
 */

/**
 * A click on a row follows its first link.
 * @template T
 * @param {T[]} items
 * @param {Column<T>[]} columns
 */
export function table(items, columns) {
  /** @param {Event} event */
  const onclick = ({ target }) => {
    if (!(target instanceof Element) || target.closest("a, button") || String(getSelection())) return;
    target.closest("tr")?.querySelector("a")?.click();
  };
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const rows = items.map((item) =>
    h(
      "tr",
      {},
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item))),
    ),
  );
  return h("div", "scroll", h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", { onclick }, rows)));
}

const maxRows = 200;

/**
 * A table of a list that has no paging.
 * @template T
 * @param {T[]} items
 * @param {Column<T>[]} columns
 */
export const boundedTable = (items, columns) => [
  table(items.slice(0, maxRows), columns),
  items.length > maxRows && remark(`These are ${maxRows} of ${number(items.length)}. The API gives them all.`),
];

/** @param {api.Ruling[] | undefined} rulings */
export const auditCard = (rulings) =>
  rulings &&
  card(
    { title: "Audit" },
    table(rulings, [
      ["When", (r) => time(r.at), "fit"],
      ["Decision", (r) => capital(r.action)],
      ["By", (r) => r.by],
      ["Note", (r) => r.note, "wide"],
    ]),
  );

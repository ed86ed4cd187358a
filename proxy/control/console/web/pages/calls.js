import { get } from "../api.js";
import { h } from "../dom.js";
import { time, took } from "../format.js";
import { filterBar, isFiltered, paged } from "../listing.js";
import { agentLink, callBadges, callLink, empty, heading, href, notice, tag, taskLink } from "../parts.js";

/** @type {import("../parts.js").Column<api.Call>[]} */
const columns = [
  ["When", (c) => time(c.created_at), "fit"],
  [
    "Operation",
    (c) => [h("a", { href: href("calls", c.sub_task_id) }, c.operation), c.is_compensation && tag("compensation")],
    "wide",
  ],
  ["Status", callBadges, "fit"],
  ["Agent", (c) => agentLink(c.agent_id)],
  ["Task", (c) => taskLink(c.global_task_id)],
  ["Protocol", (c) => h("span", "muted", c.protocol.toUpperCase()), "fit"],
  ["Took", took, "number"],
  ["ID", (c) => callLink(c.sub_task_id), "fit"],
];

/**
 * @param {Record<string, string>} asked
 * @param {api.Page<api.Call>} page
 */
function nothing(asked, page) {
  if (page.cursor)
    return empty(
      "search",
      "Nothing in these calls",
      "Bodies are searched a few thousand calls at a time. Go on to older ones, or add a filter.",
    );
  if (!isFiltered(asked))
    return empty(
      "calls",
      "No calls yet",
      "Each execution of a guarded call is listed here. Reads pass through, and leave no record.",
    );
  const refusals = h(
    "a",
    { href: href("events", { q: asked.q, agent: asked.agent, task: asked.task }) },
    "among the interventions",
  );
  return empty("search", "No call matches", "A call that was refused may have no record. Look for it ", refusals, ".");
}

/**
 * @param {Record<string, string>} filters
 * @returns {View}
 */
export function callsPage(filters) {
  /** @type {View} */
  const view = {
    title: "Calls",
    head: [
      heading("Calls", "One record for each execution of a guarded call."),
      filterBar("calls", filters, {
        states: ["status", "running", "succeeded", "failed", "unknown"],
        boxes: [
          ["q", "ID, operation, agent, task or key"],
          ["contains", "Text in the request or result"],
        ],
      }),
    ],
    async load() {
      let asked = filters;
      /** @type {api.Page<api.Call>} */
      let page = await get("calls", asked);
      // Whoever searches for an order number should not need to know where it is kept.
      if (!page.items.length && asked.q && !asked.contains && !asked.cursor) {
        asked = { ...asked, q: "", contains: asked.q };
        page = await get("calls", asked);
      }
      view.still = Boolean(asked.contains);
      return [
        asked !== filters &&
          page.items.length > 0 &&
          notice(
            "running",
            "Found in bodies",
            "No ID or name matches, but these calls have ",
            h("q", {}, asked.contains),
            " in their request or result.",
          ),
        paged("calls", asked, page, columns, nothing(filters, page)),
      ];
    },
  };
  return view;
}

import { get } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { filterBar, isFiltered, paged } from "../listing.js";
import { agentLink, empty, eventBadges, eventReason, heading, href } from "../parts.js";

/** @type {import("../parts.js").Column<api.Event>[]} */
export const eventColumns = [
  ["When", (e) => time(e.at), "fit"],
  [
    "Operation",
    (e) =>
      e.call
        ? h("a", { href: href("calls", e.call), title: e.operation }, e.operation)
        : h("span", { title: e.operation }, e.operation),
  ],
  ["Outcome", eventBadges, "fit"],
  ["Agent", (e) => agentLink(e.agent_id)],
  ["Reason", eventReason, "wide"],
];

/**
 * @param {Record<string, string>} filters
 * @returns {View}
 */
export function eventsPage(filters) {
  const nothing = () =>
    isFiltered(filters)
      ? empty("search", "Nothing matches", "Try fewer filters.")
      : empty("events", "No interventions yet", "Replays, merges, refusals and stopped leaks will be listed here.");
  return {
    title: "Interventions",
    head: [
      heading("Interventions", "Each time that Semel answered in an upstream's place, or changed what passed."),
      filterBar("events", filters, {
        states: ["outcome", "replayed", "merged", "refused"],
        boxes: [["q", "Operation, agent, task or code"]],
      }),
    ],
    load: async () => [paged("events", filters, await get("events", filters), eventColumns, nothing())],
  };
}

import { abort, allow, resolve } from "../actions.js";
import { get, kept } from "../api.js";
import { h } from "../dom.js";
import { number, time } from "../format.js";
import {
  agentLink,
  button,
  callLink,
  card,
  empty,
  eventReason,
  heading,
  href,
  linked,
  remark,
  sessionLink,
  table,
  tag,
  taskLink,
} from "../parts.js";

const limit = "20";

/**
 * @template T
 * @param {{title: string, about: string, state: string, count: number, all?: string, aside?: Child}} head
 * @param {api.Page<T>} page
 * @param {import("../parts.js").Column<T>[]} columns
 */
function queue({ title, about, state, count, all, aside }, page, columns) {
  const counted = [
    title,
    h("span", { class: "count", "data-state": state }, number(Math.max(count, page.items.length))),
  ];
  return (
    page.items.length > 0 &&
    card(
      { title: counted, about, aside },
      table(page.items, columns),
      page.cursor && remark(`These are the newest ${limit}. `, all && h("a", { href: all }, "See them all")),
    )
  );
}

/** @param {api.Event} newest */
function markLeaksSeen(newest) {
  kept.set("leaksSeen", new Date(Date.parse(newest.at) + 1).toISOString());
  dispatchEvent(new CustomEvent("semel:acted", { detail: "This browser will show only newer leaks here." }));
}

/** @returns {View} */
export function attentionPage() {
  return {
    title: "Needs you",
    head: heading("Needs you", "What Semel will not decide by itself."),
    async load() {
      const since = kept.get("leaksSeen");
      /** @type {[api.Status, api.Page<api.Call>, api.Page<api.Task>, api.Page<api.Similar>, api.Page<api.Event>]} */
      const [{ attention }, unknown, stuck, held, leaks] = await Promise.all([
        get("status", { leaks_since: since }),
        get("calls", { status: "unknown", limit }),
        get("tasks", { status: "stuck", limit }),
        get("similar", { held: "true", limit }),
        get("events", { code: "leak_stopped", since, limit }),
      ]);
      const queues = [
        queue(
          {
            title: "Unknown calls",
            about: "They were sent, and no answer says whether they took effect. Ask the upstream, then resolve them.",
            state: "unknown",
            count: attention.unknown_calls,
            all: href("calls", { status: "unknown" }),
          },
          unknown,
          [
            ["When", (c) => time(c.created_at), "fit"],
            ["Operation", (c) => h("a", { href: href("calls", c.sub_task_id) }, c.operation)],
            ["Agent", (c) => agentLink(c.agent_id)],
            [
              "Reason",
              (c) => c.reason || `The upstream answered ${c.self_execute_result?.status ?? "nothing"}`,
              "wide",
            ],
            ["Action", (c) => button("Resolve…", () => resolve(c)), "end"],
          ],
        ),
        queue(
          {
            title: "Stuck tasks",
            about: "Their abort stopped part of the way. Mend the cause, then resume it.",
            state: "stuck",
            count: attention.stuck_tasks,
            all: href("tasks", { status: "stuck" }),
          },
          stuck,
          [
            ["Opened", (t) => time(t.created_at), "fit"],
            ["Task", (t) => taskLink(t.global_task_id)],
            ["Reason", (t) => linked(t.reason), "wide"],
            ["Action", (t) => button("Resume…", () => abort(t)), "end"],
          ],
        ),
        queue(
          {
            title: "Held near-duplicates",
            about: "They read like an earlier call, and are refused until you allow them or its window ends.",
            state: "merged",
            count: attention.held_calls,
          },
          held,
          [
            ["When", (s) => time(s.at), "fit"],
            ["Held call", (s) => [h("q", {}, s.text), h("small", {}, `${s.operation}, by ${s.agent_id}`)], "wide"],
            ["Earlier call", (s) => [h("q", {}, s.earlier_text), h("small", {}, callLink(s.earlier_call))], "wide"],
            ["Score", (s) => Number(JSON.stringify(s.score)).toFixed(2), "number"],
            ["Action", (s) => button("Allow…", () => allow(s)), "end"],
          ],
        ),
        queue(
          {
            title: "Stopped leaks",
            about: "A memory service answered with another session's records. Look into why its filter failed.",
            state: "refused",
            count: attention.leaks_stopped,
            all: href("events", { code: "leak_stopped" }),
            aside: button("Mark as seen", () => markLeaksSeen(leaks.items[0])),
          },
          leaks,
          [
            ["When", (e) => time(e.at), "fit"],
            ["Session", (e) => sessionLink(e.session)],
            ["Agent", (e) => agentLink(e.agent_id)],
            ["Record", (e) => [eventReason(e), e.observed && tag("only observed: it was delivered")], "wide"],
            [
              "Action",
              (e) => e.session && h("a", { class: "button", href: href("sessions", e.session) }, "Inspect"),
              "end",
            ],
          ],
        ),
      ];
      if (queues.some(Boolean)) return queues;
      return [
        h(
          "section",
          "card",
          empty(
            "done",
            "Nothing needs you",
            "Unknown calls, stuck tasks, held near-duplicates and stopped leaks will wait here.",
          ),
        ),
      ];
    },
  };
}

import { abort, complete, planList } from "../actions.js";
import { get, pathOf } from "../api.js";
import { h } from "../dom.js";
import { number, plural, time } from "../format.js";
import {
  agentLink,
  auditCard,
  badge,
  boundedTable,
  button,
  callBadges,
  callLink,
  card,
  facts,
  heading,
  href,
  linked,
  notice,
  remark,
} from "../parts.js";
import { timeline } from "./timeline.js";

/** @param {api.TaskDetail} task */
function verdict({ status, reason, uncompensated }) {
  if (status === "stuck") return notice("stuck", "The abort is stuck", linked(reason));
  if (status === "aborting")
    return notice(
      "running",
      "The abort is under way",
      "It is done by a process that has the agents' policy and its credentials.",
    );
  if (status !== "aborted") return null;
  if (uncompensated)
    return notice("unknown", "Some effects remain", `${plural(uncompensated, "call")} succeeded with no compensation.`);
  return notice("succeeded", "All that it did is undone", "The task takes no new execution.");
}

/**
 * @param {api.TaskDetail} task
 * @param {api.Call} call
 */
function compensation(task, call) {
  const state = call.compensate_status;
  if (state !== "none")
    return badge({ done: "merged", failed: "stuck", pending: "running", running: "running" }[state], state);
  if (call.task_status === "failed") return h("span", "muted", "Not needed");
  return h("span", "muted", call.compensable && task.status !== "completed" ? "On abort" : "None");
}

/** @param {api.TaskDetail} task */
function callCards(task) {
  if (!task.calls.length) return card({ title: "Calls" }, remark("It has none on record."));
  /** @type {import("../parts.js").Column<api.Call>[]} */
  const columns = [
    ["When", (c) => time(c.created_at), "fit"],
    ["Operation", (c) => h("a", { href: href("calls", c.sub_task_id) }, c.operation), "wide"],
    ["Status", callBadges, "fit"],
  ];
  return [
    card({ title: "Timeline" }, timeline(task)),
    card(
      {
        title: "Calls",
        aside: h("a", { href: href("events", { task: task.global_task_id }) }, "Replays and refusals"),
      },
      boundedTable(task.calls, [
        ...columns,
        ["Agent", (c) => agentLink(c.agent_id)],
        ["Compensation", (c) => compensation(task, c), "fit"],
        ["ID", (c) => callLink(c.sub_task_id), "fit"],
      ]),
    ),
    task.compensations.length > 0 &&
      card(
        { title: "Compensations" },
        boundedTable(task.compensations, [...columns, ["Undoes", (c) => callLink(c.undoes), "fit"]]),
      ),
  ];
}

/**
 * @param {string} id
 * @returns {View}
 */
export function taskPage(id) {
  return {
    title: `Task ${id}`,
    async load() {
      /** @type {api.TaskDetail} */
      const task = await get(pathOf("tasks", id));
      const { status } = task;
      const plan = (status === "aborting" || status === "stuck") && (await get(pathOf("tasks", id, "plan")));
      const summary = facts([
        ["Opened", time(task.created_at)],
        ["Deadline", time(task.deadline)],
        ["Ended", time(task.ended_at)],
        ["Agents", number(new Set(task.calls.map((call) => call.agent_id)).size)],
        ["Calls", number(task.calls.length)],
        ["Undone", number(task.calls.filter((call) => call.compensate_status === "done").length)],
      ]);
      return [
        heading(
          [h("span", {}, id), badge(status)],
          [h("a", { href: href("tasks") }, "Tasks"), " / ", id],
          [
            status === "open" && [
              button("Complete…", () => complete(task)),
              button("Abort…", () => abort(task), "danger"),
            ],
            (status === "stuck" || Boolean(task.uncompensated)) && button("Resume…", () => abort(task), "primary"),
          ],
        ),
        verdict(task),
        h("section", "card", summary),
        callCards(task),
        plan && card({ title: "The abort's plan", about: "As this process would carry it out." }, planList(plan)),
        auditCard(task.audit),
      ];
    },
  };
}

import { release, resolve } from "../actions.js";
import { get, pathOf } from "../api.js";
import { h } from "../dom.js";
import { body, capital, plural, time, took } from "../format.js";
import {
  agentLink,
  auditCard,
  boundedTable,
  button,
  callBadges,
  callLink,
  card,
  eventBadges,
  eventReason,
  facts,
  heading,
  href,
  notice,
  remark,
  tag,
  taskLink,
} from "../parts.js";

/**
 * What happened, in a sentence or two.
 * @param {api.CallDetail} call
 */
function verdict(call) {
  const status = call.self_execute_result?.status;
  const reason = call.reason
    ? `${capital(call.reason.replace(/\.$/, ""))}. `
    : status
      ? `The upstream answered ${status}. `
      : "";
  const replays = call.events.reduce((n, e) => n + (e.outcome === "replayed" && !e.observed ? e.count : 0), 0);
  switch (call.task_status) {
    case "running":
      return notice("running", "Still running", "No final answer has come yet.");
    case "unknown":
      return notice("unknown", "It may or may not have taken effect", reason, `Ask ${call.host}, then resolve it.`);
    case "failed":
      return notice("failed", "It had no effect", reason, "An equal call executes anew.");
    default:
      return notice(
        "succeeded",
        call.undone_by ? "It took effect, and was undone" : "It took effect",
        reason,
        replays > 0 && `Its result answered ${plural(replays, "duplicate")}, which the upstream never saw. `,
        call.undelivered && "Its caller had hung up before the result came. ",
        call.released && "It answers no more duplicates.",
      );
  }
}

/** @param {api.CallDetail} call */
const summary = (call) =>
  facts([
    ["Agent", agentLink(call.agent_id)],
    ["Task", taskLink(call.global_task_id)],
    ["Session", call.session && h("a", { href: href("calls", { session: call.session }) }, call.session)],
    [
      "Route",
      call.route
        ? h("a", { class: "quiet", href: href("calls", { route: call.route }) }, call.route)
        : "Built-in rules",
    ],
    ["Effect", call.effect],
    ["Kind", call.kind && `${call.kind}: ${call.evidence}`],
    ["Equal to", callLink(call.follows)],
    ["Sent because", call.why],
    ["Upstream", `${call.host} · ${call.protocol.toUpperCase()}`],
    ["Made", time(call.created_at)],
    ["Took", took(call)],
    ["Window ends", time(call.expires_at)],
    ["Upstream key", call.upstream_key && h("code", {}, call.upstream_key)],
    ["Compensation", call.compensate_status !== "none" && call.compensate_status],
    ["Undoes", callLink(call.undoes)],
    ["Undone by", callLink(call.undone_by)],
    ["Resembles", callLink(call.resembles?.call)],
  ]);

/** @param {api.CallDetail} call */
function requestCard({ request }) {
  if (!request) return card({ title: "Request" }, remark("It is not kept."));
  /** @type {[string, Child][]} */
  const headers = Object.entries(request.headers ?? {}).map(([name, values]) => [name, values.join(", ")]);
  return card(
    { title: "Request", aside: h("span", "muted", plural(request.size, "byte")) },
    h("p", "target", h("b", {}, request.method), " ", request.url),
    headers.length > 0 && facts(headers, "headers"),
    request.body && body(request.body, "Request body"),
    request.body_base64 && remark("The body is not text. The API gives it in base64."),
    request.size > 0 &&
      !request.exact &&
      remark(request.body ? "Secrets in the body were not stored." : "The body was not stored."),
  );
}

/** @param {api.CallDetail} call */
function resultCard({ self_execute_result: result }) {
  if (!result) return card({ title: "Result" }, remark("No reply is on record."));
  const text = result.data === undefined ? result.text : JSON.stringify(result.data);
  return card(
    { title: "Result", aside: result.status > 0 && tag(`HTTP ${result.status}`) },
    result.error && h("p", "target failure", result.error),
    text ? body(text, "Result body") : !result.error && remark("No body is on record."),
  );
}

/** @param {api.CallDetail} call */
function fingerprintCard({ explanation, fingerprint }) {
  if (!explanation) return null;
  /** @type {(title: string, parts: api.Part[], show: (value: unknown) => string) => Child} */
  const group = (title, parts, show) =>
    parts.length > 0 &&
    h(
      "div",
      {},
      h("h3", {}, title),
      facts(
        parts.slice(0, 200).map(({ name, value }) => [name, show(value).slice(0, 2000)]),
        "headers",
      ),
      parts.length > 200 && remark(`And ${parts.length - 200} more.`),
    );
  return card(
    {
      title: "What made its fingerprint",
      about: "A call is its duplicate only if all that counts is equal.",
      aside: h(
        "a",
        { class: "id", href: href("calls", { fingerprint }), title: "All executions with this fingerprint" },
        fingerprint.slice(0, 16),
      ),
    },
    h(
      "div",
      "makings",
      group("Content", explanation.content, JSON.stringify),
      h("div", {}, group("Scope", explanation.scope, String), group("Left out", explanation.left_out, String)),
    ),
    explanation.notes.map((note) => remark(note)),
  );
}

/** @param {api.CallDetail} call */
function repeatsCard(call) {
  if (!call.events.length) return card({ title: "Who repeated it" }, remark("Nobody has."));
  return card(
    { title: call.events.some((e) => e.conflict) ? "Conflicts and repeats" : "Who repeated it" },
    boundedTable(call.events.toReversed(), [
      ["When", (e) => time(e.at), "fit"],
      ["Agent", (e) => agentLink(e.agent_id)],
      ["Outcome", eventBadges, "fit"],
      ["What it was told", eventReason, "wide"],
    ]),
  );
}

/**
 * @param {string} id
 * @returns {View}
 */
export function callPage(id) {
  return {
    title: `Call …${id.slice(-8)}`,
    async load() {
      /** @type {api.CallDetail} */
      const call = await get(pathOf("calls", id));
      const releasable = call.task_status === "succeeded" && !call.released && !call.observed;
      return [
        heading(
          [h("span", {}, call.operation), callBadges(call)],
          [h("a", { href: href("calls") }, "Calls"), " / ", h("code", {}, call.sub_task_id)],
          [
            call.task_status === "unknown" && button("Resolve…", () => resolve(call), "primary"),
            releasable && button("Release…", () => release(call)),
          ],
        ),
        verdict(call),
        h("section", "card", summary(call)),
        h("div", "pair", requestCard(call), resultCard(call)),
        repeatsCard(call),
        fingerprintCard(call),
        auditCard(call.audit),
      ];
    },
  };
}

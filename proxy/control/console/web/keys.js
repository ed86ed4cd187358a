// Keyboard shortcuts.

import { openDialog } from "./actions.js";
import { h } from "./dom.js";
import { button, facts, href } from "./parts.js";
import { sections } from "./routes.js";

export function showKeys() {
  /** @param {...string} names */
  const keys = (...names) => names.map((name) => h("kbd", {}, name));
  /** @type {[string, Child][]} */
  const jumps = sections.map(({ label, key }) => [`Go to ${label}`, keys("g", key)]);
  const dialog = openDialog(
    "Keyboard",
    facts(
      [
        ["Search calls", keys("/")],
        ["Next and previous row", keys("j", "k")],
        ["Open the row", keys("Enter")],
        ...jumps,
        ["Close", keys("Esc")],
      ],
      "keys",
    ),
    h(
      "div",
      "actions",
      button("Close", () => dialog.close()),
    ),
  );
}

/** @param {number} step */
function moveRow(step) {
  const links = [...document.querySelectorAll("main tbody tr")].flatMap((row) => row.querySelector("a") ?? []);
  const at = links.findIndex((link) => link.closest("tr")?.contains(document.activeElement));
  links[at < 0 ? 0 : at + step]?.focus();
}

let previous = "";

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog, .sign-in")) return;
  if (target instanceof HTMLInputElement) {
    if (key === "Escape") document.querySelector("main")?.focus();
    return;
  }
  const section = previous === "g" && sections.find((section) => section.key === key);
  previous = key;
  if (section) location.hash = href(section.name);
  else if (key === "/") document.getElementById("search")?.focus();
  else if (key === "j" || key === "k") moveRow(key === "j" ? 1 : -1);
  else if (key === "?") showKeys();
  else return;
  event.preventDefault();
}

// Who listens to a config, and who has the version that they should have.

import { read } from "../api.js";
import { h } from "../dom.js";
import { duration, t } from "../i18n.js";
import { keyOf, targetIn } from "../route.js";
import { badge, empty, live, table } from "../ui.js";
import { configHead, readSummary } from "./config-page.js";

const MOST_ROWS = 500;

/** @param {Listener} listener */
export function stateOf({ current }) {
  return current ? badge(t("Up to date"), "good") : badge(t("Behind"), "warn");
}

/** @param {Listener[]} listeners */
function render(listeners) {
  if (!listeners.length) {
    const hint = h("p", "", t("A host appears here as soon as it watches this config."));
    return h("div", "card", empty(t("Nobody is listening"), hint));
  }
  const done = listeners.filter((listener) => listener.current).length;
  const progress = t("{0} of {1} up to date", done, listeners.length);
  const rows = listeners
    .toSorted((a, b) => Number(a.current) - Number(b.current))
    .slice(0, MOST_ROWS)
    .map((listener) => [
      h(
        "span",
        "row",
        listener.address,
        listener.beta && badge(t("Beta"), "warn"),
        listener.tag && badge(t("Tag {0}", listener.tag)),
      ),
      stateOf(listener),
      h("code", "", listener.md5?.slice(0, 12) ?? "–"),
      listener.idleSeconds ? t("{0} ago", duration(listener.idleSeconds)) : t("Listening now"),
    ]);
  return [
    h(
      "div",
      "card padded stack",
      h("div", "row", h("h2", "grow", progress), badge(t("Live"), "good")),
      h("progress", { value: done, max: listeners.length, ariaLabel: progress }),
    ),
    h(
      "div",
      "card",
      table([[t("Host")], [t("State")], ["MD5", "minor"], [t("Last seen"), "end"]], rows),
      listeners.length > MOST_ROWS &&
        h("div", "pager", t("and {0} more", listeners.length - MOST_ROWS)),
    ),
  ];
}

/** @type {View} */
export async function rolloutView(params, signal) {
  const key = keyOf(targetIn(params));
  const [summary, body] = await Promise.all([
    readSummary(key, signal),
    live(signal, () => read("listeners", key, signal), render),
  ]);
  return [configHead("rollout", key, summary), body];
}

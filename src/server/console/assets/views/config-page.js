// What the pages of one config share: its heading, its tabs, and how a version is described.

import { read } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { go, href, keyOf } from "../route.js";
import { badge, heading, link, select, tab, table } from "../ui.js";

/** @param {Key} key @param {AbortSignal} signal @returns {Promise<Summary | undefined>} */
export async function readSummary(key, signal) {
  return (await read("configs", keyOf(key), signal)).pageItems[0];
}

/** @param {string} tenant @param {Child[]} rest */
export function crumbs(tenant, ...rest) {
  return h("div", "crumbs", link(tenant || "public", href("", { tenant })), rest);
}

/** @param {string} view @param {Target} target @param {Summary} summary */
function variantSwitch(view, target, { beta, tags }) {
  const value = target.beta ? "beta" : target.tag ? `:${target.tag}` : "";
  const options = [["", t("For everyone")], ...tags.map((tag) => [`:${tag}`, t("Tag {0}", tag)])];
  if (beta || target.beta) options.push(["beta", t("Beta")]);
  if (target.tag && !tags.includes(target.tag)) options.push([value, t("Tag {0}", target.tag)]);
  const menu = select(options, value, { id: "variant", ariaLabel: t("Variant") });
  menu.onchange = () => {
    const tag = menu.value.startsWith(":") && menu.value.slice(1);
    go(view, { ...keyOf(target), beta: menu.value === "beta", tag });
  };
  return options.length > 1 && menu;
}

/** @param {string} view @param {Target} target @param {Summary | undefined} summary @param {Child[]} actions */
export function configHead(view, target, summary, ...actions) {
  const key = keyOf(target);
  const beta = tab(t("Beta"), href("beta", key), view === "beta");
  if (summary?.beta) beta.append(badge(t("running"), "warn"));
  const hasVariants = summary && (view === "config" || view === "history");
  return h(
    "div",
    "",
    crumbs(key.tenant, h("span", "", key.group)),
    heading(key.dataId, hasVariants && variantSwitch(view, target, summary), actions),
    h(
      "nav",
      "tabs",
      tab(t("Content"), href("config", target), view === "config"),
      tab(t("History"), href("history", target), view === "history"),
      beta,
      tab(t("Rollout"), href("rollout", key), view === "rollout"),
    ),
  );
}

/** @param {Version} version */
export function authorOf({ author, source }) {
  return author || source || t("the server");
}

/** @param {Version | null} version @returns {import("../drafts.js").Details} */
export function detailsOf(version) {
  const { type = "text", desc = "", appName = "", configTags = "" } = version ?? {};
  return { type, desc, appName, configTags };
}

/** @typedef {import("../drafts.js").Details} Details */

/** @returns {Record<keyof Details, string>} */
export function detailLabels() {
  return {
    type: t("Type"),
    desc: t("Description"),
    appName: t("Application"),
    configTags: t("Labels"),
  };
}

/** @param {Details} before @param {Details} after */
export function changedDetails(before, after) {
  const names = /** @type {(keyof Details)[]} */ (Object.keys(after));
  return names.filter((name) => before[name] !== after[name]);
}

/** @param {Details} before @param {Details} after */
export function detailsDiff(before, after) {
  const rows = changedDetails(before, after).map((name) => [
    detailLabels()[name],
    before[name] || "–",
    after[name] || "–",
  ]);
  return (
    rows.length > 0 && h("div", "card", table([[t("Detail")], [t("Before")], [t("After")]], rows))
  );
}

// How the server is doing, with a cluster's nodes or a mirror's link.

import { read } from "../api.js";
import { h } from "../dom.js";
import { bytes, duration, t } from "../i18n.js";
import { badge, heading, live, notice, table } from "../ui.js";
import { nameList } from "./batch.js";

/** @param {boolean} up */
function upOrDown(up) {
  return up ? badge(t("Up"), "good") : badge(t("Down"), "bad");
}

/** @param {[string, Child | number][]} figures */
function tiles(figures) {
  const items = figures.map(([label, value]) => {
    const shown = typeof value === "number" ? value.toLocaleString() : value;
    return h("div", "card padded", h("dt", "", label), h("dd", "", shown));
  });
  return h("dl", "tiles", items);
}

/** @param {ClusterNode[]} nodes */
function cluster(nodes) {
  const rows = nodes.map((node) => [
    h("span", "row", node.address, node.isSelf && badge(t("this node"))),
    upOrDown(node.up),
    String(node.revision),
    node.heldPolls.toLocaleString(),
  ]);
  const list = table(
    [[t("Host")], [t("State")], [t("Revision"), "end"], [t("Held polls"), "minor end"]],
    rows,
  );
  return [h("h2", "", t("Cluster")), h("div", "card", list)];
}

/** @param {Upstream} upstream */
function mirror({ address, up, problem, ageSeconds, keys, betas }) {
  const age = ageSeconds === null ? t("never") : t("{0} ago", duration(ageSeconds));
  return [
    h("h2", "", t("Mirror of {0}", address)),
    problem !== null && notice("bad", problem),
    tiles([
      [t("State"), upOrDown(up)],
      [t("Last in step"), age],
      [t("Watched configs"), keys],
    ]),
    betas.length > 0 && [
      notice("warn", t("This whole site is served a beta of these configs:")),
      nameList(betas),
    ],
  ];
}

/** @param {Status} status */
function render(status) {
  const modes = { standalone: t("Standalone"), cluster: t("Cluster"), mirror: t("Mirror") };
  return [
    status.problem
      ? notice("bad", t("The store cannot be written: {0}", status.problem))
      : notice("good", t("The server is running.")),
    tiles([
      [t("Configs"), status.configs],
      [t("Held polls"), status.heldPolls],
      [t("Store size"), bytes(status.storeBytes)],
      [t("Revision"), String(status.revision)],
      [t("Mode"), modes[status.mode]],
      [t("Access control"), status.auth ? t("On") : t("Off")],
      [t("Uptime"), duration(status.uptimeSeconds)],
      [t("Version"), status.version],
    ]),
    status.nodes.length > 0 && cluster(status.nodes),
    status.upstream && mirror(status.upstream),
  ];
}

/** @type {View} */
export async function statusView(_, signal) {
  return [heading(t("Status")), await live(signal, () => read("status", {}, signal), render)];
}

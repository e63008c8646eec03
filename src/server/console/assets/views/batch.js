// What can be done to several configs at once: export, clone and delete.

import { call, CONFIGS, readNamespaces, request } from "../api.js";
import { download, h } from "../dom.js";
import { t } from "../i18n.js";
import { go, reload } from "../route.js";
import { confirmLoss, dialog, field, input, select, toast } from "../ui.js";
import { namespaceOptions } from "./namespaces.js";

/** @param {Summary[]} configs */
function idsOf(configs) {
  return configs.map((config) => config.id).join(",");
}

/** @param {Key[]} keys */
export function nameList(keys) {
  const names = keys.slice(0, 200).map((key) => h("li", "", `${key.group}/${key.dataId}`));
  const rest = keys.length - names.length;
  return h("ul", "keys code", names, rest > 0 && h("li", "", t("and {0} more", rest)));
}

export function policyField() {
  const policy = select(
    [
      ["ABORT", t("Change nothing at all")],
      ["SKIP", t("Skip it")],
      ["OVERWRITE", t("Overwrite it")],
    ],
    "ABORT",
  );
  return { policy, element: field(t("If a config exists already"), policy) };
}

/** @param {string} tenant @param {Summary[]} configs None means all. */
export async function exportConfigs(tenant, configs) {
  const response = await request("GET", CONFIGS, { exportV2: true, tenant, ids: idsOf(configs) });
  const day = new Date().toISOString().slice(0, 10);
  download(`tinacos-${tenant || "public"}-${day}.zip`, await response.blob());
}

/** @param {Summary[]} configs */
export function deleteConfigs(configs) {
  const text = [
    t("Betas and tags go too. You can restore a config from its history."),
    nameList(configs),
  ];
  return confirmLoss(t("Delete the selected configs?"), text, t("Delete"), async () => {
    await call("DELETE", CONFIGS, {
      delType: "ids",
      tenant: configs[0].tenant,
      ids: idsOf(configs),
    });
    toast(t("Deleted"));
    reload();
  });
}

/** @param {Summary[]} configs */
export async function cloneConfigs(configs) {
  const [first] = configs;
  const single = configs.length === 1;
  const namespace = select(namespaceOptions(await readNamespaces(), "w"), first.tenant, {
    required: true,
  });
  const dataId = input({ value: single ? first.dataId : "" });
  const group = input({ value: single ? first.group : "", placeholder: t("Unchanged") });
  const { policy, element } = policyField();
  namespace.required = !namespace.length;
  await dialog(t("Clone"), {
    body: [
      nameList(configs),
      field(t("To namespace"), namespace),
      single && field(t("Data ID"), dataId),
      field(t("Group"), group),
      element,
    ],
    submit: t("Clone"),
    async run() {
      const names = { dataId: dataId.value.trim(), group: group.value.trim() };
      const items = configs.map((config) => ({ cfgId: config.id, ...names }));
      const body = new Blob([JSON.stringify(items)], { type: "application/json" });
      const params = { clone: true, tenant: namespace.value, policy: policy.value };
      const { code, message, data } = await call("POST", CONFIGS, params, { body });
      if (code !== 200) throw new Error(t("The server refused: {0}", message));
      const [taken] = data.failData ?? [];
      if (taken) throw new Error(t("Nothing was cloned: {0} exists there already.", taken.dataId));
      toast(t("Cloned {0}, skipped {1}", data.succCount, data.skipCount));
      go("", { tenant: namespace.value });
    },
  });
}

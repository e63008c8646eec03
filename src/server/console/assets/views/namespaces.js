// Namespaces: the list, and creating, renaming and deleting them.

import { call, NAMESPACES, readNamespaces } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { href, reload } from "../route.js";
import { may, me, upstream } from "../session.js";
import { button, confirmLoss, dialog, field, heading, input, link, table } from "../ui.js";

/** The namespaces in which the person may do something, for a menu.
 * @param {Namespace[]} namespaces @param {"r" | "w"} action */
export function namespaceOptions(namespaces, action) {
  return namespaces
    .filter(({ namespace }) => may(action, { tenant: namespace }))
    .map(({ namespace: id, namespaceShowName: name }) => [
      id,
      id && id !== name ? `${name} (${id})` : name,
    ]);
}

/** @param {Namespace} [existing] */
function edit(existing) {
  const rule = t("Letters, digits, _ and -. Clients use it, and it cannot be changed.");
  const id = input({ required: true, pattern: String.raw`[\w\-]{1,128}`, title: rule });
  const name = input({ value: existing?.namespaceShowName ?? "", required: Boolean(existing) });
  const desc = input({ value: existing?.namespaceDesc ?? "" });
  return dialog(existing ? t("Edit {0}", existing.namespace) : t("New namespace"), {
    body: [
      !existing && field("ID", id, rule),
      field(t("Name"), name),
      field(t("Description"), desc),
    ],
    submit: existing ? t("Save") : t("Create"),
    async run() {
      const [shown, namespaceDesc] = [name.value.trim() || id.value, desc.value];
      if (existing) {
        await call("PUT", NAMESPACES, {
          namespace: existing.namespace,
          namespaceShowName: shown,
          namespaceDesc,
        });
      } else if (
        !(await call("POST", NAMESPACES, {
          customNamespaceId: id.value,
          namespaceName: shown,
          namespaceDesc,
        }))
      ) {
        throw new Error(t("That ID is taken."));
      }
      reload();
    },
  });
}

/** @param {Namespace} namespace */
function remove({ namespace: namespaceId }) {
  const text = t("Only a namespace without configs can be deleted.");
  return confirmLoss(t("Delete {0}?", namespaceId), text, t("Delete"), async () => {
    await call("DELETE", NAMESPACES, { namespaceId });
    reload();
  });
}

/** @type {View} */
export async function namespacesView(_, signal) {
  const readable = (await readNamespaces(signal)).filter((n) => may("r", { tenant: n.namespace }));
  const manages = me.admin && !upstream;
  const rows = readable.map((item) => [
    [
      link(item.namespaceShowName, href("", { tenant: item.namespace }), "name"),
      item.namespaceDesc && h("small", "", item.namespaceDesc),
    ],
    h("code", "", item.namespace || "public"),
    item.configCount.toLocaleString(),
    manages &&
      item.namespace && [
        button(t("Edit"), () => edit(item), "plain"),
        button(t("Delete"), () => remove(item), "plain danger"),
      ],
  ]);
  return [
    heading(t("Namespaces"), manages && button(t("New namespace"), () => edit(), "primary")),
    h(
      "div",
      "card",
      table([[t("Name")], ["ID", "minor"], [t("Configs"), "end"], ["", "end"]], rows),
    ),
  ];
}

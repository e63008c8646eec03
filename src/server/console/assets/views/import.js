// Import of a zip. A dry run shows what will happen before anything is written.

import { call, OWN } from "../api.js";
import { debounce, fill, h } from "../dom.js";
import { t } from "../i18n.js";
import { go, tenantIn } from "../route.js";
import { badge, button, field, heading, input, messageOf, notice, toast } from "../ui.js";
import { nameList, policyField } from "./batch.js";
import { crumbs } from "./config-page.js";

/** @param {ImportReport} report */
function outcomes(report) {
  /** @type {[string, Key[], Parameters<typeof badge>[1]][]} */
  const groups = [
    [t("Exist with other content"), report.conflicts, "bad"],
    [t("Will be overwritten"), report.updated, "warn"],
    [t("Will be created"), report.created, "good"],
    [t("Will be skipped"), report.skipped, ""],
    [t("Unchanged"), report.unchanged, ""],
  ];
  return groups.map(
    ([title, keys, tone]) =>
      keys.length > 0 &&
      h(
        "section",
        "card padded stack",
        h("h2", "row", title, badge(String(keys.length), tone)),
        nameList(keys),
      ),
  );
}

/** @type {View} */
export async function importView(params, page) {
  const tenant = tenantIn(params);
  const picker = input({ type: "file", accept: ".zip" });
  const { policy, element } = policyField();
  const preview = h("div", { className: "stack", ariaLive: "polite" });

  /** @param {boolean} dryRun @param {AbortSignal} [signal] @returns {Promise<ImportReport>} */
  function send(dryRun, signal) {
    const body = new Blob([...(picker.files ?? [])], { type: "application/zip" });
    return call("POST", OWN + "import", { tenant, policy: policy.value, dryRun }, { body, signal });
  }

  async function apply() {
    const report = await send(false);
    if (!report.applied) return show(report);
    toast(t("Imported {0}", report.created.length + report.updated.length));
    go("", { tenant });
  }

  /** @param {ImportReport} report */
  function show(report) {
    const count = report.created.length + report.updated.length;
    const verdict = report.conflicts.length
      ? notice(
          "warn",
          t("Some configs exist with other content. Choose to skip or overwrite them."),
        )
      : notice(
          "info",
          h(
            "span",
            "grow",
            count
              ? t("This is a preview. Nothing is written yet.")
              : t("There is nothing to import."),
          ),
          count > 0 && button(t("Import {0}", count), apply, "primary"),
        );
    fill(preview, verdict, outcomes(report));
  }

  const dryRun = debounce(0, page, (signal) =>
    send(true, signal).then(
      show,
      (error) => signal.aborted || fill(preview, notice("bad", messageOf(error))),
    ),
  );
  picker.onchange = policy.onchange = () => {
    const chosen = Boolean(picker.files?.length);
    fill(preview, chosen && notice("info", t("Reading the file…")));
    if (chosen) dryRun();
  };
  const file = field(
    t("Zip file"),
    picker,
    t("An export of Nacos or tinacos. It is imported whole or not at all."),
  );
  return [
    h("div", "", crumbs(tenant), heading(t("Import"))),
    h("div", "card padded fields", file, element),
    preview,
  ];
}

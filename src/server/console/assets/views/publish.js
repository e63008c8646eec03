// From a draft to a published version: review, choice of audience, compare-and-set, conflicts.

import { call, check, CONFIGS, hasStatus, read, readVersion } from "../api.js";
import { diffView } from "../diff-view.js";
import { h } from "../dom.js";
import { ago, t } from "../i18n.js";
import { merge } from "../text/diff.js";
import { badge, choice, dialog, field, input, notice } from "../ui.js";
import { authorOf, changedDetails, detailsDiff, detailsOf } from "./config-page.js";

/** @typedef {import("../drafts.js").Draft} Draft */

/** @param {Problem} problem */
export function describeProblem({ line, column, message }) {
  return t("Line {0}, column {1}: {2}", String(line), String(column), message);
}

/**
 * Gives the variant that was published, or null if the person backed out.
 * @param {Draft} draft
 * @param {() => void} onRebase Called when someone else's change has been taken into the draft.
 * @returns {Promise<Target | null>}
 */
export async function publish(draft, onRebase) {
  for (;;) {
    const outcome = await review(draft);
    if (outcome !== "conflict") return outcome;
    if (!(await resolveConflict(draft))) return null;
    onRebase();
  }
}

/** @param {Listener[]} listeners @param {string[]} chosen */
function hostPicker(listeners, chosen) {
  const listening = new Set(listeners.map((listener) => listener.address));
  const boxes = [...new Set([...chosen, ...listening])].map((value) =>
    input({ type: "checkbox", value, checked: chosen.includes(value) }),
  );
  const items = boxes.map((box) =>
    choice(box, box.value, !listening.has(box.value) && badge(t("not listening"))),
  );
  const others = input({ placeholder: "10.0.0.7, 10.0.0.8" });
  const list = items.length ? h("div", "hosts", items) : h("p", "", t("Nobody is listening"));
  return {
    element: h("div", "stack card padded", list, field(t("Other addresses"), others)),
    hosts() {
      const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
      const hosts = [...ticked, ...(others.value.match(/[^\s,，;]+/g) ?? [])];
      if (!hosts.length) throw new Error(t("Choose at least one host."));
      return hosts.join(",");
    },
  };
}

/** The details to send. The server keeps the rest, so a change to them by someone else survives.
 * @param {Draft} draft @param {boolean} all */
function detailParams({ base, content, details }, all) {
  const changed = changedDetails(detailsOf(base), details);
  const { type, desc, appName, configTags } = Object.fromEntries(
    Object.entries(details).filter(([name]) => all || changed.some((other) => other === name)),
  );
  const encryptedDataKey = content === base?.content && base.encryptedDataKey;
  return { type, desc, appName, config_tags: configTags, encryptedDataKey };
}

/** @param {Draft} draft @returns {Promise<Target | "conflict" | null>} */
async function review(draft) {
  const { base, content, details, target } = draft;
  const mayStartBeta = Boolean(base) && !target.beta && !target.tag;
  const [problem, listeners, runningBeta] = await Promise.all([
    check(details.type, content),
    mayStartBeta || target.beta ? read("listeners", target) : [],
    mayStartBeta ? readVersion({ ...target, beta: true }) : null,
  ]);

  const picker = hostPicker(listeners, (target.beta ? base : runningBeta)?.betaIps ?? []);
  const replaces = runningBeta && notice("warn", t("This replaces the beta that is running."));
  const betaOptions = h(
    "div",
    { className: "stack", hidden: !target.beta },
    replaces,
    picker.element,
  );
  const everyone = input({ type: "radio", name: "audience", checked: true });
  const some = input({ type: "radio", name: "audience" });
  everyone.onchange = some.onchange = () => (betaOptions.hidden = !some.checked);

  /** @type {Target | "conflict" | null} */
  let outcome = null;
  async function run() {
    const beta = target.beta || some.checked;
    const casMd5 = (some.checked ? runningBeta : base)?.md5 ?? "absent";
    const betaIps = beta && picker.hosts();
    const params = { ...target, beta: false, content, betaIps, casMd5 };
    try {
      await call("POST", CONFIGS, { ...params, ...detailParams(draft, !base || some.checked) });
      outcome = { ...target, beta };
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      if (some.checked)
        throw new Error(t("Someone changed the beta meanwhile. Cancel and review again."));
      outcome = "conflict";
    }
  }
  await dialog(t("Publish {0}", target.dataId), {
    wide: true,
    body: [
      problem &&
        notice("bad", t("This is not valid {0}.", details.type), " ", describeProblem(problem)),
      mayStartBeta &&
        h(
          "div",
          "row audience",
          choice(everyone, t("To everyone")),
          choice(some, t("To some hosts first (beta)")),
        ),
      betaOptions,
      base && detailsDiff(detailsOf(base), details),
      diffView(base?.content ?? "", content, t("Your changes")),
    ],
    submit: problem ? t("Publish anyway") : t("Publish"),
    danger: Boolean(problem),
    run,
  });
  return outcome;
}

/** Shows what someone else did, and moves the draft onto it if the person agrees. @param {Draft} draft */
async function resolveConflict(draft) {
  const latest = await readVersion(draft.target);
  const [before, theirs] = [draft.base?.content ?? "", latest?.content ?? ""];
  const merged = latest && merge(before, draft.content, theirs);
  const combine = input({ type: "checkbox", checked: merged !== null });
  const who = latest
    ? t("{0} published this config {1}.", authorOf(latest), ago(latest.time))
    : t("Someone deleted this config.");
  return dialog(t("Not published: the config has changed"), {
    wide: true,
    body: [
      notice("warn", who, " ", t("Your edit is kept.")),
      latest && diffView(before, theirs, t("Their changes")),
      merged !== null
        ? choice(combine, t("Combine their changes with mine"))
        : latest &&
          h(
            "p",
            "",
            t("You both changed the same lines. If you go on, your text replaces theirs."),
          ),
    ],
    submit: t("Review again"),
    run() {
      const details = detailsOf(latest ?? draft.base);
      for (const name of changedDetails(detailsOf(draft.base), draft.details)) {
        details[name] = draft.details[name];
      }
      const content = combine.checked && merged !== null ? merged : draft.content;
      Object.assign(draft, { base: latest, details, content });
    },
  });
}

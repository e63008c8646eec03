// A running beta release: its hosts, how it differs, and its promotion or end.

import { call, CONFIGS, hasStatus, OWN, read, readVersion } from "../api.js";
import { diffView } from "../diff-view.js";
import { h } from "../dom.js";
import { ago, t } from "../i18n.js";
import { go, href, keyOf, reload, targetIn } from "../route.js";
import { may } from "../session.js";
import { badge, button, confirmLoss, dialog, empty, link, live, table, toast } from "../ui.js";
import { authorOf, configHead, readSummary } from "./config-page.js";
import { stateOf } from "./rollout.js";

/** @param {Key} key @param {Version} beta @param {Version | null} base What the page compares it with. */
function promote(key, beta, base) {
  const seen = { casMd5: beta.md5, baseMd5: base?.md5 ?? "absent" };
  return dialog(t("Promote the beta?"), {
    body: h("p", "", t("Every client receives the beta's content, and the beta ends.")),
    submit: t("Promote"),
    async run() {
      try {
        await call("POST", OWN + "promote", { ...key, ...seen });
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
        toast(t("Someone changed this config meanwhile. Look again before you go on."), "bad");
        return reload();
      }
      toast(t("Published"));
      go("rollout", key);
    },
  });
}

/** @param {Key} key */
function stop(key) {
  const text = t("Its hosts go back to the content for everyone.");
  return confirmLoss(t("Stop the beta?"), text, t("Stop"), async () => {
    await call("DELETE", CONFIGS, { ...key, beta: true });
    toast(t("The beta has stopped"));
    reload();
  });
}

/** @param {string[]} hosts @param {Listener[]} listeners */
function hostTable(hosts, listeners) {
  const rows = hosts.map((address) => {
    const own = listeners.filter((listener) => listener.address === address);
    const worst = own.find((listener) => !listener.current) ?? own[0];
    return [address, worst ? stateOf(worst) : badge(t("not listening"))];
  });
  return table([[t("Host")], [t("State"), "end"]], rows);
}

/** @type {View} */
export async function betaView(params, signal) {
  const key = keyOf(targetIn(params));
  const [base, beta, summary] = await Promise.all([
    readVersion(key, signal),
    readVersion({ ...key, beta: true }, signal),
    readSummary(key, signal),
  ]);
  const writable = may("w", key);
  if (!beta) {
    const how = h(
      "p",
      "",
      t("To try a change on a few hosts, edit the content and choose them when you publish."),
    );
    const edit = writable && link(t("Edit the content"), href("config", key), "button primary");
    return [
      configHead("beta", key, summary),
      h("div", "card", empty(t("No beta is running"), how, edit)),
    ];
  }
  const actions = writable && [
    link(t("Edit"), href("config", { ...key, beta: true }), "button"),
    button(t("Stop"), () => stop(key), "danger"),
    button(t("Promote"), () => promote(key, beta, base), "primary"),
  ];
  const hosts = await live(
    signal,
    () => read("listeners", key, signal),
    (listeners) => hostTable(beta.betaIps ?? [], listeners),
  );
  const caption = t(
    "Beta by {0}, {1}, compared with the content for everyone",
    authorOf(beta),
    ago(beta.time),
  );
  return [
    configHead("beta", key, summary, actions),
    h(
      "div",
      "history",
      h("div", "card", hosts),
      diffView(base?.content ?? "", beta.content ?? "", caption),
    ),
  ];
}

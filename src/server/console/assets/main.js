// The page's frame, and the choice of view by URL.

import { onLoginNeeded } from "./api.js";
import { fill, h } from "./dom.js";
import { discardAllDrafts, hasDrafts } from "./drafts.js";
import { language, switchLanguage, t } from "./i18n.js";
import { current, href, reload } from "./route.js";
import { identify, loginPage, me, signInAgain, signOut } from "./session.js";
import { button, confirmLoss, empty, link, messageOf, tab, toasts } from "./ui.js";
import { betaView } from "./views/beta.js";
import { configsView } from "./views/configs.js";
import { editView, newView } from "./views/edit.js";
import { historyView } from "./views/history.js";
import { importView } from "./views/import.js";
import { namespacesView } from "./views/namespaces.js";
import { rolloutView } from "./views/rollout.js";
import { statusView } from "./views/status.js";
import { changePassword, usersView, userView } from "./views/users.js";

/** Each view, and the section of the top bar that it belongs to. @type {Map<string, [View, string]>} */
const VIEWS = new Map([
  ["", [configsView, ""]],
  ["new", [newView, ""]],
  ["config", [editView, ""]],
  ["history", [historyView, ""]],
  ["beta", [betaView, ""]],
  ["rollout", [rolloutView, ""]],
  ["import", [importView, ""]],
  ["namespaces", [namespacesView, "namespaces"]],
  ["users", [usersView, "users"]],
  ["user", [userView, "users"]],
  ["status", [statusView, "status"]],
]);

const root = document.documentElement;
const header = h("header");
const main = h("main", { className: "stack", tabIndex: -1 });

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("tinacos.theme", root.dataset.theme);
}

function leave() {
  const run = () => {
    discardAllDrafts();
    signOut();
    reload();
  };
  if (!hasDrafts()) return run();
  return confirmLoss(t("Sign out?"), t("Your unpublished edits will be lost."), t("Sign out"), run);
}

/** @param {string | undefined} section Undefined hides the links. */
function topBar(section) {
  const tenant = current().params.get("tenant");
  /** @param {string} label @param {string} view */
  const item = (label, view) => tab(label, href(view, { tenant }), view === section);
  const languages = button(language === "en" ? "中文" : "English", () => {
    switchLanguage();
    reload();
  });
  languages.id = "language";
  const theme = h(
    "button",
    { onclick: switchTheme, ariaLabel: t("Light or dark") },
    h("i", "moon"),
  );
  const account = button(me.username, () => changePassword(me.username), "account");
  account.title = t("Change password");
  return [
    link(
      [h("img", { src: "console/icon.svg", alt: "" }), "tinacos"],
      href("", { tenant }),
      "brand",
    ),
    section !== undefined &&
      h(
        "nav",
        "tabs",
        item(t("Configs"), ""),
        item(t("Namespaces"), "namespaces"),
        me.admin && me.username && item(t("Users"), "users"),
        item(t("Status"), "status"),
      ),
    h("div", "tools", languages, theme, me.username && [account, button(t("Sign out"), leave)]),
  ];
}

/** @param {AbortSignal} signal @returns {Promise<[Child, string | undefined]>} */
async function build(signal) {
  const { view, params } = current();
  const [render, section] = VIEWS.get(view) ?? [];
  try {
    if (!(await identify())) return [loginPage(), undefined];
    if (render) return [await render(params, signal), section];
    return [empty(t("There is no such page.")), ""];
  } catch (error) {
    const reason = h("p", { role: "alert" }, messageOf(error));
    return [empty(t("This page cannot be shown"), reason, button(t("Try again"), reload)), section];
  }
}

let page = new AbortController();
let shownView = "";

async function show() {
  page.abort();
  const { signal } = (page = new AbortController());
  document.querySelectorAll("dialog").forEach((box) => box.close());
  main.ariaBusy = "true";
  const [content, section] = await build(signal);
  if (signal.aborted) return;

  const focused = document.activeElement?.id ?? "";
  fill(header, topBar(section));
  fill(main, content);
  main.ariaBusy = null;
  root.lang = language;
  document.title = `${main.querySelector("h1, h2")?.textContent} · tinacos`;
  // A control that the new view has too keeps the focus, so that the keyboard can go on from there.
  const next = document.getElementById(focused) ?? main.querySelector("[autofocus]") ?? main;
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  if (shownView !== current().view || next.closest(".pager")) scrollTo(0, 0);
  shownView = current().view;
}

root.dataset.theme = localStorage.getItem("tinacos.theme") ?? "";
fill(document.body, header, main, toasts);
onLoginNeeded(signInAgain);
addEventListener("hashchange", show);
show();

// Who is signed in and what they may do. The server decides; this only hides what it would refuse.

import { ApiError, AUTH, hasStatus, OWN, send, TOKEN } from "./api.js";
import { h } from "./dom.js";
import { t } from "./i18n.js";
import { reload } from "./route.js";
import { dialog, field, form, input, report } from "./ui.js";

/** @type {Account} */
const NOBODY = { username: "", admin: false, roles: [], permissions: [] };
export let me = NOBODY;

/** The server that this one mirrors, if it is a mirror. Then nobody may write here. */
export let upstream = "";

async function readAccount() {
  const ask = async (/** @type {string} */ name) => (await send("GET", OWN + name, {})).json();
  const [account, status] = await Promise.all([ask("me"), ask("status")]);
  [me, upstream] = [account, status.upstream?.address ?? ""];
}

/** Asks the server who the caller is, unless that is known. False if it wants a login. */
export async function identify() {
  try {
    if (me === NOBODY) await readAccount();
    return true;
  } catch (error) {
    if (error instanceof ApiError && error.needsLogin) return false;
    throw error;
  }
}

/** Tabs share the token, so a login in another one changes who this is. */
addEventListener("storage", ({ key, newValue }) => {
  if (key === TOKEN && newValue) readAccount().catch(report);
});

/** @param {string} username @param {string} password */
export async function signIn(username, password) {
  const answer = await send("POST", AUTH + "users/login", { username, password }).catch((error) => {
    throw hasStatus(error, 403) ? new Error(t("The name or the password is wrong.")) : error;
  });
  localStorage.setItem(TOKEN, (await answer.json()).accessToken);
  await readAccount();
}

export function signOut() {
  localStorage.removeItem(TOKEN);
  me = NOBODY;
}

function credentials() {
  const name = input({ value: me.username, required: true, autocomplete: "username" });
  const password = input({ type: "password", required: true, autocomplete: "current-password" });
  (me.username ? password : name).autofocus = true;
  const body = [field(t("User name"), name), field(t("Password"), password)];
  return { body, submit: t("Sign in"), run: () => signIn(name.value, password.value) };
}

export function loginPage() {
  const title = h("h1", "", t("Sign in to tinacos"));
  return h("div", "card padded login", title, form(credentials(), reload));
}

/** @type {Promise<boolean> | undefined} */
let asking;

/** Asks over the current page, which keeps its state. Calls that fail together share one dialog. */
export function signInAgain() {
  if (asking) return asking;
  const before = me.username;
  const spec = credentials();
  const note = h("p", "", t("Your session has ended. Sign in to carry on where you were."));
  asking = dialog(t("Sign in"), { ...spec, body: [note, spec.body] }).then((signedIn) => {
    asking = undefined;
    if (me.username !== before) reload();
    return signedIn;
  });
  return asking;
}

/** @param {string} pattern Where `*` matches any text. @param {string} text */
function matches(pattern, text) {
  const [first, ...pieces] = pattern.split("*");
  const last = pieces.pop();
  if (last === undefined) return text === first;
  let at = first.length;
  for (const piece of pieces) {
    at = text.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return text.startsWith(first) && text.slice(at).endsWith(last);
}

/**
 * Whether the person may read or write a config or, given only a namespace, something in it.
 * @param {"r" | "w"} action @param {Partial<Key>} key
 */
export function may(action, { tenant = "", group = "", dataId }) {
  /** @param {Permission} permission */
  const allows = ({ resource }) => {
    const parts = resource.match(/^([^:]*):(.*?)(?::config\/(.*)|:\*)?$/) ?? [];
    const [, namespace = "*", groups = "*", dataIds = "*"] = parts;
    if (!matches(/^(public|null)$/i.test(namespace) ? "" : namespace, tenant)) return false;
    return !dataId || (matches(groups, group) && matches(dataIds, dataId));
  };
  if (action === "w" && upstream) return false;
  return me.admin || me.permissions.some((p) => p.action.includes(action) && allows(p));
}

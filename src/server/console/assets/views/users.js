// Users, their roles, and what the roles allow.

import { AUTH, call, OWN, read, readNamespaces } from "../api.js";
import { debounce, fill, h } from "../dom.js";
import { t } from "../i18n.js";
import { go, href, pageIn, reload } from "../route.js";
import { me, signIn } from "../session.js";
import {
  badge,
  button,
  confirmLoss,
  dialog,
  empty,
  field,
  heading,
  input,
  link,
  notice,
  pager,
  report,
  select,
  table,
  toast,
} from "../ui.js";
import { namespaceOptions } from "./namespaces.js";

const ADMIN_ROLE = "ROLE_ADMIN";
const EVERYTHING = { pageNo: 1, pageSize: 500 };

/** @returns {Record<string, string>} */
function actionNames() {
  return { r: t("Read"), rw: t("Read and write"), w: t("Write") };
}

function passwordInput() {
  return input({ type: "password", required: true, autocomplete: "new-password" });
}

async function permissionFields() {
  const options = [...namespaceOptions(await readNamespaces(), "r"), ["*", t("All namespaces")]];
  const namespace = select(options, "");
  const [group, dataId] = [0, 1].map(() => input({ value: "*", required: true }));
  const action = select(Object.entries(actionNames()), "r");
  const element = h(
    "div",
    "fields",
    field(t("Namespace"), namespace),
    field(t("Access"), action),
    field(t("Group"), group, t("* matches any text")),
    field(t("Data ID"), dataId),
  );
  const value = () => ({
    resource: `${namespace.value}:${group.value.trim()}:config/${dataId.value.trim()}`,
    action: action.value,
  });
  return { element, value };
}

/** @param {string} username */
export function changePassword(username) {
  const [password, again] = [passwordInput(), passwordInput()];
  return dialog(t("Change the password of {0}", username), {
    body: [field(t("New password"), password), field(t("The same again"), again)],
    submit: t("Save"),
    async run() {
      if (password.value !== again.value) throw new Error(t("The two passwords differ."));
      await call("PUT", AUTH + "users", { username, newPassword: password.value });
      // A new password ends the user's sessions, this one included.
      if (username === me.username) await signIn(username, password.value);
      toast(t("The password is changed"));
    },
  });
}

async function createUser() {
  const [name, password] = [input({ required: true }), passwordInput()];
  const permission = await permissionFields();
  const kind = select(
    [
      ["", t("Chosen configs")],
      ["admin", t("Everything (administrator)")],
    ],
    "",
  );
  kind.onchange = () => (permission.element.hidden = Boolean(kind.value));
  await dialog(t("New user"), {
    body: [
      field(t("User name"), name),
      field(t("Password"), password),
      field(t("May use"), kind),
      permission.element,
    ],
    submit: t("Create"),
    async run() {
      const rights = kind.value
        ? { admin: true }
        : { permissions: JSON.stringify([permission.value()]) };
      await call("POST", OWN + "users", {
        name: name.value.trim(),
        newPassword: password.value,
        ...rights,
      });
      go("user", { name: name.value.trim() });
    },
  });
}

/** @param {Permission} permission */
function describe({ resource, action }) {
  const spelled = resource.startsWith(":") ? `public${resource}` : resource;
  return h("span", "row", h("code", "", spelled), badge(actionNames()[action] ?? action));
}

/** @type {View} */
export async function usersView(params, signal) {
  const label = t("Search");
  const search = input({
    type: "search",
    value: params.get("q") ?? "",
    ariaLabel: label,
    placeholder: label,
  });
  const results = h("div", "card");
  /** @param {number} pageNo @param {AbortSignal} signal */
  async function list(pageNo, signal) {
    const q = search.value.trim();
    /** @type {Page<Account>} */
    const page = await read("users", { q, pageNo, pageSize: 50 }, signal);
    const rows = page.pageItems.map(({ username, admin, roles, permissions }) => [
      link(username, href("user", { name: username }), "name"),
      roles.join(", "),
      admin ? badge(t("Administrator"), "good") : permissions.map(describe),
    ]);
    const pages = pager(page, (page) => href("users", { q, page }));
    fill(results, table([[t("User name")], [t("Roles"), "minor"], [t("Access")]], rows), pages);
  }
  const searchSoon = debounce(80, signal, (signal) => list(1, signal).catch(report));
  search.oninput = () => {
    history.replaceState(null, "", href("users", { q: search.value }));
    searchSoon();
  };
  await list(pageIn(params), signal);
  return [heading(t("Users"), search, button(t("New user"), createUser, "primary")), results];
}

/** @param {string} method @param {string} family @param {Params} params */
async function change(method, family, params) {
  await call(method, AUTH + family, params);
  reload();
}

/** @param {string} role */
async function grant(role) {
  const { element, value } = await permissionFields();
  await dialog(t("Add a permission"), {
    body: [h("p", "", t("It applies to everyone who has the role {0}.", role)), element],
    submit: t("Add"),
    run: () => change("POST", "permissions", { role, ...value() }),
  });
}

/** @param {string} username */
function addRole(username) {
  const role = input({ required: true });
  return dialog(t("Add a role"), {
    body: field(t("Role"), role, t("An existing role, or the name of a new one.")),
    submit: t("Add"),
    run: () => change("POST", "roles", { username, role: role.value.trim() }),
  });
}

/** @param {string} username @param {string} role @param {AbortSignal} signal */
async function roleCard(username, role, signal) {
  if (role === ADMIN_ROLE) return notice("info", t("An administrator may do everything."));
  /** @type {Page<Permission>} */
  const page = await call("GET", AUTH + "permissions", { role, ...EVERYTHING }, { signal });
  /** @param {string} text @param {string} family @param {Params} params */
  const remove = (text, family, params) =>
    confirmLoss(t("Take this access away?"), text, t("Remove"), () =>
      change("DELETE", family, { role, ...params }),
    );
  const everyone = t("It applies to everyone who has the role {0}.", role);
  const rows = page.pageItems.map(({ resource, action }) => [
    describe({ resource, action }),
    button(
      t("Remove"),
      () => remove(everyone, "permissions", { resource, action }),
      "plain danger",
    ),
  ]);
  return h(
    "section",
    "card",
    h(
      "div",
      "bar row",
      h("h2", "grow", t("Role {0}", role)),
      button(t("Remove the role"), () =>
        remove(t("{0} loses the role {1}.", username, role), "roles", { username }),
      ),
      button(t("Add a permission"), () => grant(role)),
    ),
    rows.length
      ? table([[t("Access")], ["", "end"]], rows)
      : h("p", "padded", t("This role allows nothing yet.")),
  );
}

/** @type {View} */
export async function userView(params, signal) {
  const username = params.get("name") ?? "";
  /** @type {Page<Account>} */
  const page = await read("users", { q: username, ...EVERYTHING }, signal);
  const account = page.pageItems.find((user) => user.username === username);
  if (!account) return empty(t("There is no such user."));
  const remove = () =>
    confirmLoss(
      t("Delete {0}?", username),
      t("Clients that use this account lose their access at once."),
      t("Delete"),
      async () => {
        await call("DELETE", AUTH + "users", { username });
        go("users");
      },
    );
  return [
    h(
      "div",
      "",
      h("div", "crumbs", link(t("Users"), href("users"))),
      heading(
        username,
        username !== me.username && button(t("Delete"), remove, "danger"),
        button(t("Change password"), () => changePassword(username)),
        !account.admin && button(t("Add a role"), () => addRole(username)),
      ),
    ),
    await Promise.all(account.roles.map((role) => roleCard(username, role, signal))),
    !account.roles.length && notice("info", t("Without a role, this user may do nothing.")),
  ];
}

// The first page: a namespace's configs, searched as the person types.

import { read, readNamespaces } from "../api.js";
import { debounce, fill, h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { bytes, t } from "../i18n.js";
import { go, href, keyOf, pageIn, tenantIn } from "../route.js";
import { may, me, upstream } from "../session.js";
import {
  badge,
  button,
  choice,
  empty,
  heading,
  input,
  link,
  notice,
  pager,
  report,
  select,
  table,
  when,
} from "../ui.js";
import { cloneConfigs, deleteConfigs, exportConfigs } from "./batch.js";
import { namespaceOptions } from "./namespaces.js";

const PAGE_SIZE = 50;

/** @param {string} tenant */
function firstSteps(tenant) {
  if (!may("w", { tenant })) return empty(t("No configs yet"));
  const url = new URL("v1/cs/configs", location.href).href;
  // The namespace comes from the page's URL, so it must not be able to add to the command.
  const namespace = tenant && `&tenant=${encodeURIComponent(tenant).replaceAll("'", "%27")}`;
  const command = [
    `curl '${url}'`,
    me.username && `-d "username=$TINACOS_USER" --data-urlencode "password=$TINACOS_PASSWORD"`,
    `-d 'dataId=app.yaml&group=DEFAULT_GROUP&type=yaml${namespace}'`,
    "--data-urlencode 'content=greeting: hello'",
  ];
  return empty(
    t("No configs yet"),
    h("p", "", t("Write the first one here, import a Nacos export, or publish from a terminal.")),
    link(t("Write the first config"), href("new", { tenant }), "button primary"),
    h("pre", "code", command.filter(Boolean).join(" \\\n  ")),
  );
}

/** @param {Summary} config @param {boolean} deleted */
function nameCell(config, deleted) {
  const key = keyOf(config);
  return [
    h(
      "span",
      "row",
      link(config.dataId, href(deleted ? "history" : "config", key), "name"),
      config.beta && badge(t("Beta"), "warn"),
      config.tags.map((tag) => badge(t("Tag {0}", tag))),
      draftOf(key) && badge(t("Unpublished edits"), "warn"),
    ),
    h("small", "phone", config.group),
    config.desc && h("small", "", config.desc),
  ];
}

/** @param {Summary[]} configs @param {string} tenant @param {boolean} deleted */
function configTable(configs, tenant, deleted) {
  // The server's batch calls name a config by its base content's id.
  const boxes = configs.map((c) =>
    input({ type: "checkbox", disabled: !c.md5, ariaLabel: t("Select {0}", c.dataId) }),
  );
  const all = input({ type: "checkbox", ariaLabel: t("Select all") });
  const bar = h("div", { className: "selection row", hidden: true });
  function selected() {
    const chosen = configs.filter((_, index) => boxes[index].checked);
    all.checked = chosen.length > 0 && boxes.every((box) => box.checked || box.disabled);
    bar.hidden = !chosen.length;
    fill(
      bar,
      h("b", "grow", t("{0} selected", chosen.length)),
      button(t("Export"), () => exportConfigs(tenant, chosen)),
      may("w", { tenant }) && button(t("Clone"), () => cloneConfigs(chosen)),
      chosen.every((c) => may("w", c)) &&
        button(t("Delete"), () => deleteConfigs(chosen), "danger"),
    );
  }
  boxes.forEach((box) => (box.onchange = selected));
  all.onchange = () => {
    boxes.forEach((box) => (box.checked = all.checked && !box.disabled));
    selected();
  };
  const rows = configs.map((config, index) => [
    !deleted && boxes[index],
    nameCell(config, deleted),
    config.group,
    badge(config.type),
    config.md5 ? bytes(config.size) : "–",
    when(config.time),
  ]);

  return [
    table(
      [
        [!deleted && all, "tick"],
        [t("Data ID")],
        [t("Group"), "minor group"],
        [t("Type"), "minor"],
        [t("Size"), "minor end"],
        [t("Last change"), "end"],
      ],
      rows,
    ),
    bar,
  ];
}

/** @type {View} */
export async function configsView(params, signal) {
  const tenant = tenantIn(params);
  const deleted = params.has("deleted");
  const label = t("Search");
  const search = input({
    id: "search",
    type: "search",
    className: "grow",
    value: params.get("q") ?? "",
    ariaLabel: label,
    placeholder: `${label}  ( / )`,
  });
  const scope = select(
    [
      ["", t("in names")],
      ["content", t("in content")],
    ],
    params.get("in") ?? "",
    { ariaLabel: t("Search in") },
  );
  const filter = () => ({ tenant, q: search.value.trim(), in: scope.value, deleted });
  const results = h("div", "card");

  /** @param {number} pageNo @param {AbortSignal} signal */
  async function list(pageNo, signal) {
    const { q } = filter();
    const words = q && { [scope.value || (q.includes("*") ? "dataId" : "q")]: q };
    /** @type {Page<Summary>} */
    const page = await read(
      "configs",
      { tenant, deleted, ...words, pageNo, pageSize: PAGE_SIZE },
      signal,
    );
    if (!page.totalCount)
      return fill(results, q || deleted ? empty(t("No matches")) : firstSteps(tenant));
    const pages = pager(page, (page) => href("", { ...filter(), page }));
    fill(results, configTable(page.pageItems, tenant, deleted), pages);
  }
  const searchSoon = debounce(80, signal, (signal) => list(1, signal).catch(report));
  search.oninput = scope.onchange = () => {
    history.replaceState(null, "", href("", filter()));
    searchSoon();
  };

  const readable = may("r", { tenant });
  const [namespaces] = await Promise.all([
    readNamespaces(signal),
    readable && list(pageIn(params), signal),
  ]);
  const options = namespaceOptions(namespaces, "r");
  if (!readable) {
    if (options.length && !tenant) location.replace(href("", { tenant: options[0][0] }));
    fill(results, empty(t("You may not read this namespace.")));
  }
  if (!options.some(([id]) => id === tenant)) options.push([tenant, tenant || "public"]);
  const namespace = select(options, tenant, { id: "namespace", ariaLabel: t("Namespace") });
  namespace.onchange = () => go("", { ...filter(), tenant: namespace.value });
  const bin = input({ id: "deleted", type: "checkbox", checked: deleted });
  bin.onchange = () => go("", { ...filter(), deleted: bin.checked });

  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (event.key !== "/" || event.target === search || document.querySelector("dialog")) return;
    event.preventDefault();
    search.select();
  };
  addEventListener("keydown", onKey, { signal });

  const writable = may("w", { tenant });
  return [
    heading(
      t("Configs"),
      readable && button(t("Export all"), () => exportConfigs(tenant, [])),
      writable && link(t("Import"), href("import", { tenant }), "button"),
      writable && link(t("New config"), href("new", { tenant }), "button primary"),
    ),
    upstream && notice("info", t("This is a mirror. Make changes at {0}", upstream)),
    h(
      "div",
      "row filters",
      namespace,
      readable && [h("div", "row grow search", search, scope), choice(bin, t("Deleted"))],
    ),
    results,
  ];
}

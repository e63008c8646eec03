// The editor's page, for a config that exists and for a new one.

import { call, check, CONFIGS, readVersion } from "../api.js";
import { debounce, download, fill, h } from "../dom.js";
import { discardDraft, draftOf, saveDraft } from "../drafts.js";
import { Editor } from "../editor.js";
import { ago, bytes, t } from "../i18n.js";
import { go, href, keyOf, reload, targetIn, tenantIn } from "../route.js";
import { may } from "../session.js";
import {
  badge,
  button,
  confirmLoss,
  empty,
  field,
  heading,
  input,
  link,
  messageOf,
  notice,
  report,
  select,
  toast,
} from "../ui.js";
import {
  authorOf,
  changedDetails,
  configHead,
  crumbs,
  detailLabels,
  detailsOf,
  readSummary,
} from "./config-page.js";
import { cloneConfigs } from "./batch.js";
import { describeProblem, publish } from "./publish.js";

/** @typedef {import("../drafts.js").Draft} Draft */

const TYPES = ["text", "json", "yaml", "properties", "xml", "toml", "html"];
const CHECKED_TYPES = ["json", "yaml", "properties", "xml"];
const EXTENSIONS = new Map([
  ["yml", "yaml"],
  ["htm", "html"],
  ["txt", "text"],
]);
const CONTENT_BYTES = 10 << 20;
/** Longer content is not sent to the checker until it is about to be published. */
const LIVE_CHECK_LENGTH = 1 << 20;

/** @type {View} */
export async function editView(params, signal) {
  const target = targetIn(params);
  const [base, summary] = await Promise.all([
    readVersion(target, signal),
    readSummary(target, signal),
  ]);
  const writable = may("w", target);
  if (!base && !draftOf(target) && !params.has("create")) {
    const history = link(t("History"), href("history", target), "button");
    const create =
      writable &&
      !target.beta &&
      link(t("Create it"), href("config", { ...target, create: true }), "button primary");
    const note = h("p", "", t("If it was deleted, its history can restore it."));
    const body = empty(t("There is no content here"), note, h("div", "row", history, create));
    return [configHead("config", target, summary), h("div", "card", body)];
  }
  const isBase = !target.beta && !target.tag;
  const actions = [
    base &&
      isBase &&
      summary &&
      may("w", { tenant: target.tenant }) &&
      button(t("Clone"), () => cloneConfigs([summary])),
    base && writable && !target.beta && button(t("Delete"), () => remove(target), "danger"),
  ];
  const betaNote = target.beta
    ? t("This is the beta. Only its hosts receive it.")
    : isBase && summary?.beta && t("A beta is running. Its hosts do not receive this content.");
  return [
    configHead("config", target, summary, actions),
    betaNote && notice("warn", betaNote),
    base?.encryptedDataKey &&
      notice("warn", t("A client encrypted this content. Editing it here drops its data key.")),
    workbench(target, base, writable, signal),
  ];
}

/** @type {View} */
export async function newView(params, signal) {
  const tenant = tenantIn(params);
  const page = workbench({ tenant, group: "", dataId: "" }, null, true, signal);
  return [h("div", "", crumbs(tenant), heading(t("New config"))), page];
}

/** @param {Target} target */
function remove(target) {
  const text = target.tag
    ? t("Clients with this tag go back to the content for everyone.")
    : t("Its beta and tags go too. You can restore it from its history.");
  return confirmLoss(t("Delete {0}?", target.dataId), text, t("Delete"), async () => {
    await call("DELETE", CONFIGS, target);
    discardDraft(target);
    toast(t("Deleted"));
    if (target.tag) go("config", keyOf(target));
    else go("", { tenant: target.tenant });
  });
}

/** @param {File} file */
async function textOf(file) {
  if (file.size > CONTENT_BYTES)
    throw new Error(t("A config can hold {0} at most.", bytes(CONTENT_BYTES)));
  const data = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data);
  } catch {
    throw new Error(t("{0} is not UTF-8 text. Save it as UTF-8 and try again.", file.name));
  }
}

/** Shows the checker's verdict on a draft, and returns what asks for a new one.
 * @param {Draft} draft @param {Editor} editor @param {HTMLElement} verdict @param {AbortSignal} page */
function liveCheck(draft, editor, verdict, page) {
  /** @param {AbortSignal} signal */
  async function run(signal) {
    const { type } = draft.details;
    const problem = await check(type, draft.content, signal);
    editor.markProblem(problem?.line ?? 0);
    if (!problem) return fill(verdict, h("span", "plus", t("Valid {0}", type)));
    const jump = () => editor.goTo(problem.line, problem.column);
    fill(verdict, button(describeProblem(problem), jump, "plain danger"));
  }
  return debounce(250, page, (signal) => {
    const checked = CHECKED_TYPES.includes(draft.details.type) && /\S/.test(draft.content);
    if (checked && draft.content.length <= LIVE_CHECK_LENGTH) {
      return run(signal).catch((error) => signal.aborted || fill(verdict, messageOf(error)));
    }
    editor.markProblem(0);
    fill(verdict, checked && button(t("Check syntax"), () => run(signal), "plain"));
  });
}

/** The fields that name a new config. The name's extension chooses the type.
 * @param {Draft} draft @param {HTMLSelectElement} type @param {() => void} onEdit */
function nameFields(draft, type, onEdit) {
  const rule = t("Letters, digits and _ - . :");
  const props = {
    required: true,
    pattern: String.raw`\s*[\p{Alphabetic}\p{N}_\-.:]+\s*`,
    title: rule,
  };
  const dataId = input({
    ...props,
    value: draft.target.dataId,
    placeholder: "app.yaml",
    autofocus: true,
  });
  const group = input({ ...props, value: draft.target.group });
  dataId.oninput = group.oninput = (event) => {
    draft.target = { ...draft.target, dataId: dataId.value.trim(), group: group.value.trim() };
    draft.base = null;
    const extension = draft.target.dataId.toLowerCase().match(/\.(\w+)$/)?.[1] ?? "";
    const guess = EXTENSIONS.get(extension) ?? extension;
    if (event.target === dataId && TYPES.includes(guess)) draft.details.type = type.value = guess;
    onEdit();
  };
  return [field(t("Data ID"), dataId, rule), field(t("Group"), group)];
}

/**
 * @param {Target} place Where the draft is kept. It has no data id if the config is new.
 * @param {Version | null} latest @param {boolean} writable @param {AbortSignal} signal
 */
function workbench(place, latest, writable, signal) {
  /** @type {Draft} */
  const draft = draftOf(place) ?? {
    base: latest,
    content: latest?.content ?? "",
    details: detailsOf(latest),
    target: { ...place, group: place.group || "DEFAULT_GROUP" },
  };
  const editor = new Editor(!writable, () => {
    draft.content = editor.text;
    edited();
  });
  const about = h("span", "grow");
  const verdict = h("span", { className: "grow", role: "status" });
  const recheck = liveCheck(draft, editor, verdict, signal);
  const unsaved = h(
    "span",
    "row",
    badge(t("Unpublished edits"), "warn"),
    button(t("Discard"), discard),
  );
  const submit = button(t("Review and publish"), review, "primary");
  submit.title = "Ctrl+S";

  function edited() {
    const { base, content, details, target } = draft;
    const changed =
      content !== (base?.content ?? "") || changedDetails(detailsOf(base), details).length > 0;
    if (changed || target.dataId !== place.dataId) saveDraft(place, draft);
    else discardDraft(place);
    unsaved.hidden = !draftOf(place);
    fill(
      about,
      base
        ? t("Revision {0} by {1}, {2}", String(base.revision), authorOf(base), ago(base.time))
        : t("Content"),
    );
    editor.colourAs(details.type);
    recheck();
  }

  function discard() {
    return confirmLoss(
      t("Discard your edits?"),
      t("Your unpublished edits will be lost."),
      t("Discard"),
      () => {
        discardDraft(place);
        reload();
      },
    );
  }

  async function review() {
    if (![...page.querySelectorAll("input")].every((box) => box.reportValidity())) return;
    if (!/\S/.test(draft.content)) throw new Error(t("A config cannot be empty."));
    const published = await publish(draft, () => {
      editor.load(draft.content);
      fields.forEach(([name, control]) => (control.value = draft.details[name]));
      edited();
    });
    if (!published) return;
    discardDraft(place);
    toast(t("Published"));
    if (!signal.aborted)
      go(published.beta ? "beta" : "config", published.beta ? keyOf(published) : published);
  }

  const type = select(
    TYPES.map((name) => [name]),
    draft.details.type,
    { disabled: !writable },
  );
  const text = () => input({ readOnly: !writable });
  /** @type {[keyof Draft["details"], HTMLInputElement | HTMLSelectElement][]} */
  const fields = [
    ["type", type],
    ["desc", text()],
    ["appName", text()],
    ["configTags", text()],
  ];
  for (const [name, control] of fields) {
    control.value = draft.details[name];
    control.oninput = () => {
      draft.details[name] = control.value;
      edited();
    };
  }

  const picker = input({ type: "file", hidden: true });
  picker.onchange = async () => {
    const [file] = picker.files ?? [];
    picker.value = "";
    try {
      editor.load((draft.content = await textOf(file)));
      edited();
    } catch (error) {
      report(error);
    }
  };
  const save = () => download(draft.target.dataId, new Blob([draft.content]));
  const files = [
    writable && button(t("Load a file"), () => picker.click()),
    latest && button(t("Download"), save),
  ];

  const page = h(
    "div",
    "workbench",
    !place.dataId && h("div", "fields names", nameFields(draft, type, edited)),
    h(
      "div",
      "card",
      h("div", "bar row", about, writable ? [unsaved, submit] : badge(t("Read only"))),
      editor.element,
      h("div", "bar row", verdict, editor.encoding, latest && bytes(latest.size)),
    ),
    h(
      "aside",
      "stack",
      fields.map(([name, control]) => field(detailLabels()[name], control)),
      h("div", "row", files, picker),
    ),
  );
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (!writable || !(event.ctrlKey || event.metaKey) || event.key !== "s") return;
    event.preventDefault();
    if (!document.querySelector("dialog")) submit.click();
  };
  addEventListener("keydown", onKey, { signal });
  editor.colourAs(draft.details.type);
  editor.load(draft.content);
  edited();
  return page;
}

// The controls that views are made of.

import { append, fill, h } from "./dom.js";
import { ago, language, t } from "./i18n.js";

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

export const toasts = h("div", { className: "toasts", ariaLive: "polite" });

/** @param {string} text @param {"good" | "bad"} [tone] */
export function toast(text, tone = "good") {
  const note = h("div", `toast ${tone}`, text);
  fill(toasts, note);
  setTimeout(() => note.remove(), tone === "bad" ? 10_000 : 4000);
}

/** @param {unknown} error */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  toast(messageOf(error), "bad");
}

/** Ignores presses while `work` runs. `disabled` would do that too, but drops the focus.
 * @param {HTMLElement} control @param {() => unknown} work */
async function whileBusy(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {Child} label @param {() => unknown} action @param {string} [className] */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", className }, label);
  element.onclick = () => whileBusy(element, action).catch(report);
  return element;
}

/** @param {Child} label @param {string} href @param {string} [className] */
export function link(label, href, className = "") {
  return h("a", { href, className }, label);
}

/** @param {string} label @param {string} href @param {boolean} isCurrent */
export function tab(label, href, isCurrent) {
  return h("a", { href, id: `tab-${label}`, ariaCurrent: isCurrent ? "page" : null }, label);
}

/** @param {Partial<HTMLInputElement>} [props] */
export function input(props) {
  return h("input", { spellcheck: false, autocomplete: "off", autocapitalize: "off", ...props });
}

/** @param {string[][]} options Values and their labels. @param {string} value @param {Partial<HTMLSelectElement>} [props] */
export function select(options, value, props) {
  const items = options.map(([v, label]) => new Option(label ?? v, v, false, v === value));
  return h("select", props, items);
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.ariaLabel = label;
  return h("label", "field", h("span", "", label), control, hint && h("small", "", hint));
}

/** A checkbox or a radio button with its label. @param {HTMLInputElement} box @param {Child[]} label */
export function choice(box, ...label) {
  return h("label", "choice", box, label);
}

/** @param {string} text @param {"" | "good" | "warn" | "bad"} [tone] */
export function badge(text, tone = "") {
  return h("span", `badge ${tone}`, text);
}

/** @param {"info" | "good" | "warn" | "bad"} tone @param {Child[]} children */
export function notice(tone, ...children) {
  const role = tone === "bad" ? "alert" : null;
  return h("div", { className: `notice ${tone}`, role }, children);
}

/** @param {string} title @param {Child[]} children */
export function empty(title, ...children) {
  return h("div", "empty", h("h2", "", title), children);
}

/** @param {Child} title @param {Child[]} actions */
export function heading(title, ...actions) {
  return h("div", "heading", h("h1", "", title), h("div", "row", actions));
}

/** @param {number} time */
export function when(time) {
  return h("time", { title: new Date(time).toLocaleString(language) }, ago(time));
}

/**
 * @param {[Child, string?][]} columns Each one's title and class. Phones drop the class `minor`.
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const head = h(
    "tr",
    "",
    columns.map(([title, className]) => h("th", className, title)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      "",
      cells.map((c, i) => h("td", columns[i][1], c)),
    ),
  );
  return h("table", "", h("thead", "", head), h("tbody", "", body));
}

/** @param {Page<unknown>} page @param {(page: number) => string} hrefOf */
export function pager({ totalCount, pageNumber, pagesAvailable }, hrefOf) {
  const total = h("span", "grow", t("{0} in all", totalCount));
  if (pagesAvailable <= 1 && pageNumber === 1) return h("div", "pager row", total);
  /** @param {string} id @param {string} label @param {number} to */
  const step = (id, label, to) => {
    const disabled = to < 1 || to > pagesAvailable;
    return h("button", { id, disabled, onclick: () => (location.hash = hrefOf(to)) }, label);
  };
  const value = String(pageNumber);
  const jump = input({ id: "page", type: "number", min: "1", value, ariaLabel: t("Page") });
  jump.onchange = () => (location.hash = hrefOf(Math.min(Number(jump.value), pagesAvailable)));
  const previous = step("previous", t("Previous"), Math.min(pageNumber - 1, pagesAvailable));
  const next = step("next", t("Next"), pageNumber + 1);
  return h("div", "pager row", total, previous, jump, t("of {0}", pagesAvailable), next);
}

/**
 * @typedef {object} Form
 * @property {Child} body
 * @property {string} submit The main button's label.
 * @property {() => unknown} run What it does. An error is shown in the form, which stays open.
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {Child} [buttons] More buttons.
 */

/** @param {Form} spec @param {() => void} done */
export function form({ body, submit, run, danger, buttons }, done) {
  const errors = h("div", "errors");
  const main = h("button", danger ? "primary danger" : "primary", submit);
  const element = h("form", "", h("div", "stack", body), errors, h("footer", "row", buttons, main));
  element.onsubmit = (event) => {
    event.preventDefault();
    fill(errors);
    whileBusy(main, async () => {
      await run();
      done();
    }).catch((error) => fill(errors, notice("bad", messageOf(error))));
  };
  return element;
}

/** Shows a form over the page. True once it has run, false if it was cancelled.
 * @param {string} title @param {Form} spec @returns {Promise<boolean>} */
export function dialog(title, spec) {
  return new Promise((resolve) => {
    const box = h("dialog", { className: spec.wide ? "wide" : "", ariaLabel: title });
    /** @param {boolean} ran */
    const finish = (ran) => {
      box.close();
      box.remove();
      resolve(ran);
    };
    const buttons = [button(t("Cancel"), () => finish(false)), spec.buttons];
    append(box, [h("h2", "", title), form({ ...spec, buttons }, () => finish(true))]);
    box.onclose = () => finish(false);
    document.body.append(box);
    box.showModal();
  });
}

/** Asks before something is taken away.
 * @param {string} title @param {Child} text @param {string} submit @param {() => unknown} run */
export function confirmLoss(title, text, submit, run) {
  return dialog(title, { body: h("p", "", text), submit, run, danger: true });
}

/**
 * A part of the page that follows the server while the page is open and in view.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Child} render
 */
export async function live(signal, load, render) {
  let shown = "";
  const [errors, body] = [h("div", "errors"), h("div", "stack")];
  const update = async () => {
    const data = await load();
    fill(errors);
    // Redrawing drops the focus and any selected text.
    if (JSON.stringify(data) !== shown) fill(body, render(data));
    shown = JSON.stringify(data);
  };
  const follow = async () => {
    if (signal.aborted) return;
    try {
      if (!document.hidden) await update();
    } catch (error) {
      fill(errors, notice("bad", messageOf(error)));
      if (Object(error).status === 403) return;
    }
    setTimeout(follow, 1000);
  };
  await update();
  setTimeout(follow, 1000);
  return h("div", "stack", errors, body);
}

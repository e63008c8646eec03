// Shows what differs between two contents, a bounded number of rows at a time.

import { append, h } from "./dom.js";
import { t } from "./i18n.js";
import { diff, narrow, splitLines } from "./text/diff.js";
import { BOM, END_NAMES } from "./text/line-ends.js";
import { button } from "./ui.js";

const CONTEXT_LINES = 3;
const ROWS_AT_ONCE = 400;
/** Characters that are shown of a line's unchanged stretches, and of its changed one. */
const [SAME_LENGTH, CHANGED_LENGTH] = [400, 20_000];

/** @param {string} text @param {number} length */
function clip(text, length) {
  if (text.length <= length) return text;
  const gap = h("em", "", t("{0} more characters", text.length - length));
  return [text.slice(0, length / 2), gap, text.slice(-length / 2)];
}

/** @param {string} line */
function withoutEnd(line) {
  const end = line.slice(-2).match(/\r\n?$|\n$/)?.[0] ?? "";
  return { end, text: line.slice(0, line.length - end.length).replace(BOM, "") };
}

/** A changed line. Marks where it differs from its counterpart, invisible differences included.
 * @param {string} line @param {string | undefined} counterpart @returns {Child} */
function changed(line, counterpart) {
  const own = withoutEnd(line);
  if (counterpart === undefined) return clip(own.text, CHANGED_LENGTH);
  const other = withoutEnd(counterpart);
  const { from, to } = narrow(own.text, other.text);
  // Whole words read better than letters, and no emoji is halved.
  const start =
    from -
    (own.text.slice(Math.max(from - 30, 0), from).match(/[\w\uD800-\uDBFF]*$/)?.[0].length ?? 0);
  const stop = to + (own.text.slice(to, to + 30).match(/^[\w\uDC00-\uDFFF]*/)?.[0].length ?? 0);
  const middle = clip(own.text.slice(start, stop), CHANGED_LENGTH);
  return [
    line.startsWith(BOM) && !counterpart.startsWith(BOM) && h("em", "", "BOM"),
    clip(own.text.slice(0, start), SAME_LENGTH),
    own.text === other.text ? middle : h("mark", "", middle),
    clip(own.text.slice(stop), SAME_LENGTH),
    own.end !== other.end && h("em", "", END_NAMES[own.end] ?? t("no line end")),
  ];
}

/** @param {string} kind @param {number} old @param {number} fresh Line numbers, or 0. @param {Child} text */
function row(kind, old, fresh, text) {
  const numbers = [old, fresh].map((number) => h("span", "number", number > 0 && String(number)));
  const tag = kind === "added" ? "ins" : kind === "removed" ? "del" : "span";
  return h("div", kind, numbers, h(tag, "", text));
}

/** @param {string[]} old @param {string[]} fresh @param {import("./text/diff.js").Change[]} changes */
function* rows(old, fresh, changes) {
  let [at, shift] = [0, 0];
  /** @param {number} end */
  function* unchanged(end) {
    for (; at < end; at++) {
      yield row("", at + 1, at + 1 + shift, clip(withoutEnd(old[at]).text, SAME_LENGTH));
    }
  }
  /** @param {number} end */
  function* skip(end) {
    if (end <= at + 1) return;
    yield h("div", "skipped", t("{0} unchanged lines", end - at));
    at = end;
  }
  for (const [index, { from, to, newFrom, newTo }] of changes.entries()) {
    yield* skip(from - CONTEXT_LINES);
    yield* unchanged(from);
    const pairs = Math.min(to - from, newTo - newFrom);
    for (let i = 0; i < to - from; i++) {
      const counterpart = i < pairs ? fresh[newFrom + i] : undefined;
      yield row("removed", from + i + 1, 0, changed(old[from + i], counterpart));
    }
    for (let i = 0; i < newTo - newFrom; i++) {
      const counterpart = i < pairs ? old[from + i] : undefined;
      yield row("added", 0, newFrom + i + 1, changed(fresh[newFrom + i], counterpart));
    }
    [at, shift] = [to, newTo - to];
    yield* unchanged(Math.min(to + CONTEXT_LINES, changes[index + 1]?.from ?? old.length));
  }
  yield* skip(old.length);
  yield* unchanged(old.length);
}

/** @param {string} before @param {string} after @param {Child} [caption] */
export function diffView(before, after, caption) {
  const [old, fresh] = [splitLines(before), splitLines(after)];
  const changes = diff(old, fresh);
  const added = changes.reduce((sum, change) => sum + change.newTo - change.newFrom, 0);
  const removed = added + old.length - fresh.length;
  const counts = changes.length
    ? [h("b", "plus", `+${added}`), h("b", "minus", `−${removed}`)]
    : t("The content is the same.");

  const pending = rows(old, fresh, changes);
  const body = h("div", "code");
  body.style.setProperty("--digits", String(String(Math.max(old.length, fresh.length)).length));
  let next = pending.next();
  const more = button(t("Show more"), showMore, "more");
  function showMore() {
    for (let count = 0, length = 0; count < ROWS_AT_ONCE && length < 200_000; count++) {
      if (next.done) break;
      length += next.value.textContent?.length ?? 0;
      append(body, next.value);
      next = pending.next();
    }
    more.hidden = Boolean(next.done);
  }
  showMore();
  return h("div", "diff card", h("div", "bar row", h("span", "grow", caption), counts), body, more);
}

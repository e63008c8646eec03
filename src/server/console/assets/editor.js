// The text editor: a textarea with clear letters, over a coloured and numbered copy of its lines.

import { fill, h } from "./dom.js";
import { t } from "./i18n.js";
import { narrow } from "./text/diff.js";
import { highlight } from "./text/highlight.js";
import { BOM, END_NAMES, endsIn, LINE_END, restoreEnds } from "./text/line-ends.js";
import { countLineEnds, lineStart, fitsOnePart, splitParts } from "./text/parts.js";
import { badge, button, input, toast } from "./ui.js";

export class Editor {
  #area = h("textarea", { spellcheck: false, autocapitalize: "off", ariaLabel: t("Content") });
  #copy = h("div", { className: "lines", inert: true });
  #scroller = h("div", "scroller", h("div", "sheet code", this.#copy, this.#area));
  #bar = h("div", "row parts");
  #place = h("span", "grow");
  /** Says which line ends the text has, and whether it has a BOM. */
  encoding = h("span", "row");
  element = h("div", "editor", this.#bar, this.#scroller);

  #type = "text";
  #bom = "";
  #usualEnd = "\n";
  #parts = [""];
  #index = 0;
  /** The open part as it was when opened: the source of its line ends. */
  #opened = "";
  #firstLine = 1;
  #problemLine = 0;
  /** What the copy shows. @type {string[]} */
  #lines = [];

  /** The text before an edit that reloaded the textarea, which the browser cannot undo. */
  #undoText = "";
  #onEdit;

  /** @param {boolean} readOnly @param {() => void} onEdit */
  constructor(readOnly, onEdit) {
    this.#onEdit = onEdit;
    const area = this.#area;
    area.readOnly = readOnly;
    area.onscroll = () => (area.scrollTop = 0);
    area.oncopy = (event) => this.#copyAll(event);
    this.#fillBar();
    if (readOnly) return;
    area.oninput = () => {
      this.#parts[this.#index] = restoreEnds(this.#opened, area.value, this.#usualEnd);
      this.#paint();
      onEdit();
    };
    area.oncut = (event) => this.#copyAll(event) && this.#replaceSelection("");
    area.onbeforeinput = (event) => {
      const inserted = event.inputType === "insertLineBreak" ? "\n" : (event.data ?? "");
      if (!event.cancelable || !/^(insert|delete)/.test(event.inputType)) return;
      if (!this.#allPartsSelected && fitsOnePart(inserted)) return;
      event.preventDefault();
      this.#replaceSelection(inserted);
    };
    area.onkeydown = (event) => {
      const isCommand = event.ctrlKey || event.metaKey;
      const isUndo = isCommand && event.key === "z";
      const isEnter = !isCommand && event.key === "Enter" && !event.isComposing;
      if ((isUndo && this.#undoReload()) || (isEnter && this.#breakLine())) event.preventDefault();
    };
  }

  /** Select All means the whole content, not the open part. */
  get #allPartsSelected() {
    const { selectionStart, selectionEnd, value } = this.#area;
    return this.#parts.length > 1 && value !== "" && selectionEnd - selectionStart === value.length;
  }

  /** @param {ClipboardEvent} event */
  #copyAll(event) {
    if (!this.#allPartsSelected) return;
    event.preventDefault();
    event.clipboardData?.setData("text/plain", this.#parts.join(""));
    return true;
  }

  /** An edit after which the text is cut into parts anew. @param {string} inserted */
  #replaceSelection(inserted) {
    const before = this.text;
    const { value, selectionStart: start, selectionEnd: end } = this.#area;
    const edited = value.slice(0, start) + inserted.replace(LINE_END, "\n") + value.slice(end);
    if (this.#allPartsSelected) [this.#parts, this.#index] = [[this.#parts.join("")], 0];
    this.#parts[this.#index] = restoreEnds(this.#parts[this.#index], edited, this.#usualEnd);
    const caret = this.#offsetOf(edited.slice(0, edited.length - (value.length - end)));
    this.load(this.text);
    this.#select(caret, 0);
    this.#undoText = before;
    this.#onEdit();
  }

  #undoReload() {
    if (!this.#undoText || this.#parts[this.#index] !== this.#opened) return false;
    this.load(this.#undoText);
    this.#onEdit();
    return true;
  }

  /** Starts a line with the indent of the one before. Unlike setting the value, it can be undone. */
  #breakLine() {
    const before = this.#area.value.slice(0, this.#area.selectionStart);
    const indent = before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]+/);
    return indent && document.execCommand("insertText", false, `\n${indent}`);
  }

  /** The exact content. */
  get text() {
    return this.#bom + this.#parts.join("");
  }

  /** @param {string} text */
  load(text) {
    this.#bom = text.startsWith(BOM) ? BOM : "";
    this.#parts = splitParts(text.slice(this.#bom.length));
    const ends = endsIn(text);
    this.#usualEnd = ends[0] ?? "\n";
    const names = ends.map((end) => END_NAMES[end]).join(" + ");
    fill(this.encoding, this.#bom && badge("BOM"), names && badge(names));
    this.#bar.hidden = this.#parts.length < 2;
    this.#open(0);
  }

  /** @param {string} type */
  colourAs(type) {
    if (type === this.#type) return;
    this.#type = type;
    this.#lines = [];
    fill(this.#copy);
    this.#paint();
  }

  /** @param {number} line 0 for none. */
  markProblem(line) {
    this.#problemLine = line;
    this.#copy.querySelector(".problem")?.classList.remove("problem");
    this.#copy.children[line - this.#firstLine]?.classList.add("problem");
  }

  /** @param {number} line @param {number} column Both from 1. */
  goTo(line, column) {
    this.#select(lineStart(this.#parts.join(""), line) + Math.max(column - 1, 0), 0);
    this.#area.focus({ preventScroll: true });
  }

  #fillBar() {
    const words = input({ type: "search", placeholder: t("Find"), ariaLabel: t("Find") });
    const line = input({ type: "number", placeholder: t("Line"), ariaLabel: t("Line") });
    /** @param {HTMLInputElement} box @param {() => void} action */
    const onEnter = (box, action) =>
      (box.onkeydown = (event) => {
        if (event.key !== "Enter" || event.isComposing) return;
        event.preventDefault();
        action();
      });
    const find = () => this.#find(words.value);
    onEnter(words, find);
    onEnter(line, () => this.goTo(Number(line.value), 1));
    const previous = button(t("Previous"), () => this.#open(this.#index - 1));
    const next = button(t("Next"), () => this.#open(this.#index + 1));
    fill(this.#bar, previous, next, this.#place, line, words, button(t("Find next"), find));
  }

  /** Where a start of the textarea's value ends in the whole text. @param {string} typed */
  #offsetOf(typed) {
    return (
      this.#parts.slice(0, this.#index).join("").length +
      lineStart(this.#parts[this.#index], countLineEnds(typed) + 1) +
      (typed.length - typed.lastIndexOf("\n") - 1)
    );
  }

  /** @param {string} words */
  #find(words) {
    const text = this.#parts.join("");
    const caret = this.#offsetOf(this.#area.value.slice(0, this.#area.selectionEnd));
    const found = [caret, 0].map((from) => text.indexOf(words, from)).find((at) => at >= 0);
    if (found === undefined) return toast(t("No matches"), "bad");
    // The focus stays in the search box: in the editor, another Enter would replace the match.
    this.#select(found, words.length)?.classList.add("found");
  }

  /** Selects and shows a stretch, and gives its line. @param {number} offset In the whole text. @param {number} length */
  #select(offset, length) {
    let index = 0;
    while (index < this.#parts.length - 1 && offset >= this.#parts[index].length) {
      offset -= this.#parts[index++].length;
    }
    if (index !== this.#index) this.#open(index);
    const before = this.#parts[index].slice(0, offset).replace(LINE_END, "\n");
    this.#area.setSelectionRange(before.length, before.length + length);
    this.#copy.querySelector(".found")?.classList.remove("found");
    const row = countLineEnds(before);
    const line = this.#copy.children[row];
    if (!(line instanceof HTMLElement)) return;
    const along = (before.length - before.lastIndexOf("\n") - 1) / (this.#lines[row].length || 1);
    const top = line.offsetTop + along * line.offsetHeight;
    this.#scroller.scrollTop = top - this.#scroller.clientHeight / 2;
    return line;
  }

  /** @param {number} index */
  #open(index) {
    this.#index = Math.max(0, Math.min(index, this.#parts.length - 1));
    this.#opened = this.#parts[this.#index];
    this.#undoText = "";
    this.#firstLine = 1 + countLineEnds(this.#parts.slice(0, this.#index).join(""));
    this.#area.value = this.#opened;
    this.#area.setSelectionRange(0, 0);
    this.#copy.style.counterReset = `line ${this.#firstLine - 1}`;
    this.#scroller.style.setProperty("--digits", String(String(this.#firstLine + 2000).length));
    this.#scroller.scrollTop = 0;
    fill(this.#place, t("Large content: part {0} of {1}", this.#index + 1, this.#parts.length));
    this.#paint();
    this.markProblem(this.#problemLine);
  }

  /** Redraws the lines that changed. */
  #paint() {
    const lines = this.#area.value.split("\n");
    const { from, to, newTo } = narrow(this.#lines, lines);
    const stale = new Range();
    stale.setStart(this.#copy, from);
    stale.setEnd(this.#copy, to);
    stale.deleteContents();
    const fresh = new DocumentFragment();
    for (let i = from; i < newTo; i++) fresh.append(h("div", "", highlight(lines[i], this.#type)));
    stale.insertNode(fresh);
    this.#lines = lines;
  }
}

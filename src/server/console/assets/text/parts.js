// A browser lays out all of a textarea on each keystroke, so a large text is edited in parts.

import { LINE_END } from "./line-ends.js";

const PART_LINES = 2000;
export const PART_LENGTH = 100_000;

/** Cuts after a line end where it can. The parts add up to the text. @param {string} text */
export function splitParts(text) {
  const parts = [];
  const lines = new RegExp(String.raw`^(?:[^\r\n]*(?:\r\n?|\n)){1,${PART_LINES}}`);
  let start = 0;
  do {
    let part = text.slice(start, start + PART_LENGTH);
    const isLast = start + part.length === text.length;
    // A cut must not halve a character or a CRLF.
    if (!isLast) part = part.replace(/[\r\uD800-\uDBFF]$/, "");
    if (!isLast || !fitsOnePart(part)) part = lines.exec(part)?.[0] ?? part;
    parts.push(part);
    start += part.length;
  } while (start < text.length);
  return parts;
}

/** @param {string} text */
export function fitsOnePart(text) {
  return text.length <= PART_LENGTH && countLineEnds(text) <= PART_LINES;
}

/** @param {string} text */
export function countLineEnds(text) {
  return text.match(LINE_END)?.length ?? 0;
}

/** The offset at which a line starts, counting lines from 1; past the last, the text's length.
 * @param {string} text @param {number} line */
export function lineStart(text, line) {
  const ends = new RegExp(LINE_END);
  for (let passed = 1; passed < line; passed++) if (!ends.test(text)) return text.length;
  return ends.lastIndex;
}

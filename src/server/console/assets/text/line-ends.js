// A textarea turns every line end into LF. These functions put the original ones back.

import { diff } from "./diff.js";

export const LINE_END = /\r\n?|\n/g;
export const BOM = "\uFEFF";
/** @type {Record<string, string>} */
export const END_NAMES = { "\r\n": "CRLF", "\n": "LF", "\r": "CR" };

/** The kinds of line end that a text has. @param {string} text */
export function endsIn(text) {
  const kinds = { "\r\n": /\r\n/, "\n": /(?<!\r)\n/, "\r": /\r(?!\n)/ };
  return Object.entries(kinds).flatMap(([end, pattern]) => (pattern.test(text) ? [end] : []));
}

/**
 * Gives each line of an edited text the end that it had. A new line ends like the one before it.
 * @param {string} original
 * @param {string} edited With LF alone.
 * @param {string} usual The end to use if the original has none.
 */
export function restoreEnds(original, edited, usual) {
  const kinds = endsIn(original);
  if (kinds.length < 2) return edited.replaceAll("\n", kinds[0] ?? usual);
  const ends = original.match(LINE_END) ?? [];
  const [old, lines] = [original.split(LINE_END), edited.split("\n")];
  /** For each line, the old line whose end it takes. @type {number[]} */
  const sources = [];
  let at = 0;
  for (const { from, to, newFrom, newTo } of diff(old, lines)) {
    while (at < from) sources.push(at++);
    // Counted from the back, since splitting or joining lines leaves the last end in place.
    const first = from < to ? from : from - 1;
    for (let line = newFrom; line < newTo; line++) sources.push(Math.max(first, to - newTo + line));
    at = to;
  }
  while (at < old.length) sources.push(at++);

  let end = "";
  const restored = lines.slice(0, -1).map((line, i) => {
    const own = ends[Math.max(0, Math.min(sources[i], ends.length - 1))];
    // CR, an empty line and LF would read as one CRLF, and the empty line would be lost.
    if (end !== "\r" || line || own !== "\n") end = own;
    return line + end;
  });
  return restored.join("") + lines.at(-1);
}

// Colours one line at a time, by its look. Only the server's checker judges syntax.

import { h } from "../dom.js";

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const QUOTED = String.raw`(?<string>${STRING}|(?<!\w)'[^']*')`;
const LITERAL = String.raw`(?<literal>(?<![^\s:=,[])(?:-?\d+(?:\.\d+)?|true|false|null)(?=\s*(?:$|[,\]}#])))`;
const COMMENT = String.raw`(?<comment>(?<!\S)#.*)`;
const MARKUP = String.raw`(?<comment><!--.*?(?:-->|$))|(?<key><[/?]?[\w:.-]+|[/?]?>)|${QUOTED}`;

const PATTERNS = new Map(
  Object.entries({
    json: String.raw`(?<key>${STRING}(?=\s*:))|${QUOTED}|${LITERAL}`,
    yaml: String.raw`${COMMENT}|(?<key>^[^#:]+(?=:(?:\s|$)))|${QUOTED}|${LITERAL}`,
    toml: String.raw`${COMMENT}|(?<key>^[^#=]+(?==)|^\[.*\]$)|${QUOTED}|${LITERAL}`,
    properties: String.raw`(?<comment>^\s*[#!].*)|(?<key>^[^=:]+(?=[=:]))|${LITERAL}`,
    xml: MARKUP,
    html: MARKUP,
  }).map(([type, source]) => [type, new RegExp(source, "g")]),
);

/** @param {string} line @param {string} type @returns {Child} */
export function highlight(line, type) {
  const pattern = PATTERNS.get(type);
  if (!pattern || line.length > 1000) return line;
  const pieces = [];
  let at = 0;
  for (const { 0: text, index, groups = {} } of line.matchAll(pattern)) {
    const kind = Object.keys(groups).find((name) => groups[name]);
    pieces.push(line.slice(at, index), h("span", kind, text));
    at = index + text.length;
  }
  return [pieces, line.slice(at)];
}

// The text algorithms, against random inputs. They need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { diff, merge, splitLines } from "../../src/server/console/assets/text/diff.js";
import { LINE_END, restoreEnds } from "../../src/server/console/assets/text/line-ends.js";
import { PART_LENGTH, splitParts } from "../../src/server/console/assets/text/parts.js";

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const some = (pieces, most) =>
  Array.from({ length: below(most) }, () => pieces[below(pieces.length)]);
const asTyped = (text) => text.replace(LINE_END, "\n");

function apply(old, fresh) {
  const patched = [...old];
  for (const { from, to, newFrom, newTo } of diff(old, fresh).reverse()) {
    patched.splice(from, to - from, ...fresh.slice(newFrom, newTo));
  }
  return patched;
}

test("a diff turns the old lines into the new ones", () => {
  for (let round = 0; round < 20_000; round++) {
    const letters = [..."abcdefghijklmnop".slice(0, 1 + below(16))];
    const [old, fresh] = [some(letters, 20), some(letters, 20)];
    assert.deepEqual(apply(old, fresh), fresh);
  }
  const [old, fresh] = [Array(3000).fill("a"), Array(3000).fill("b")];
  assert.deepEqual(apply(old, fresh), fresh);
});

test("a diff reports only what changed, among unique and among repeated lines", () => {
  for (const line of [(i) => `key${i}`, (i) => `key${i % 7}`]) {
    const old = Array.from({ length: 50_000 }, (_, i) => line(i));
    const changed = diff(old, old.with(10, "x").with(49_000, "y")).map((c) => [c.from, c.to]);
    assert.deepEqual(changed, [
      [10, 11],
      [49_000, 49_001],
    ]);
  }
});

test("a diff with thousands of edits among repeated lines stays right and small", () => {
  const old = Array.from({ length: 50_000 }, () => `line ${below(30)}`);
  const fresh = old.map((line, i) => (i % 20 ? line : "edited"));
  assert.deepEqual(apply(old, fresh), fresh);
  assert.ok(diff(old, fresh).reduce((sum, { from, to }) => sum + to - from, 0) < 2600);
});

test("edits in different places merge, and edits in the same place do not", () => {
  const base = "a\r\nb\r\nc\r\nd";
  assert.equal(merge(base, "A\r\nb\r\nc\r\nd", "a\r\nb\r\nc\r\nD"), "A\r\nb\r\nc\r\nD");
  assert.equal(merge(base, "A\r\nb\r\nc\r\nd", "A\r\nb\r\nc\r\nD"), "A\r\nb\r\nc\r\nD");
  assert.equal(merge(base, "A\r\nb\r\nc\r\nd", "X\r\nb\r\nc\r\nd"), null);
  assert.equal(merge(base, "a\r\nd", "a\r\nb\r\nC\r\nd"), null);
  assert.equal(merge("", "mine", "theirs"), null);
});

test("restored line ends change nothing untouched, and never the lines that were typed", () => {
  const pieces = ["a", "b", "c", "\n", "\r", "\r\n"];
  for (let round = 0; round < 20_000; round++) {
    const original = some(pieces, 16).join("");
    assert.equal(restoreEnds(original, asTyped(original), "\n"), original);
    const edited = asTyped(some(pieces, 16).join(""));
    assert.equal(asTyped(restoreEnds(original, edited, "\n")), edited);
  }
});

test("lines keep their own ends when others are added, removed, split or joined", () => {
  const original = "aa\r\nbb\ncc\rdd";
  const cases = {
    "aa\nbB\ncc\ndd": "aa\r\nbB\ncc\rdd",
    "aa\nnew\nbb\ncc\ndd": "aa\r\nnew\r\nbb\ncc\rdd",
    "aa\ncc\ndd": "aa\r\ncc\rdd",
    "aabb\ncc\ndd": "aabb\ncc\rdd",
    "a\na\nbb\ncc\ndd": "a\r\na\r\nbb\ncc\rdd",
    "Aa\nBb\ncc\ndd\n": "Aa\r\nBb\ncc\rdd\r",
  };
  for (const [edited, expected] of Object.entries(cases)) {
    assert.equal(restoreEnds(original, edited, "\n"), expected);
  }
});

test("parts add up to the text, and halve neither a CRLF nor a character", () => {
  const long = "x".repeat(PART_LENGTH - 1);
  for (const text of [`${long}\r\ny`, `${long}😀`, "a\r\n".repeat(9000), "😀\r".repeat(9000)]) {
    const parts = splitParts(text);
    assert.ok(parts.length > 1 && parts.join("") === text);
    for (const part of parts) {
      assert.ok(part.isWellFormed() && !part.startsWith("\n") && part.length <= PART_LENGTH);
      assert.ok(splitLines(part).length <= 2001);
    }
  }
  for (const small of ["", "a", "a\r", "a\nb\r", "\r\r", "a\r\nb"]) {
    assert.deepEqual(splitParts(small), [small]);
  }
});

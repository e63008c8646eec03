// Differences between lists of lines. Lines that occur once on each side anchor the comparison,
// which keeps large texts quick, and Myers's algorithm settles what lies between the anchors.

/** Old lines `from..to` became new lines `newFrom..newTo`.
 * @typedef {{ from: number, to: number, newFrom: number, newTo: number }} Change */

/** How far one search goes. A stretch in which it matches few lines is reported as replaced. */
const MOST_EDITS = 1000;

/** Splits a text into lines that keep their ends. @param {string} text @returns {string[]} */
export function splitLines(text) {
  return text.match(/[^\r\n]*(?:\r\n?|\n)|[^\r\n]+/g) ?? [];
}

/** Leaves out what both sides start and end with.
 * @param {ArrayLike<string>} old @param {ArrayLike<string>} fresh @param {Change} [within] */
export function narrow(old, fresh, within) {
  let { from = 0, to = old.length, newFrom = 0, newTo = fresh.length } = within ?? {};
  while (from < to && newFrom < newTo && old[from] === fresh[newFrom]) (from++, newFrom++);
  while (from < to && newFrom < newTo && old[to - 1] === fresh[newTo - 1]) (to--, newTo--);
  return { from, to, newFrom, newTo };
}

/** @param {string[]} old @param {string[]} fresh @returns {Change[]} */
export function diff(old, fresh) {
  const whole = narrow(old, fresh);
  /** @type {Change[]} */
  const changes = [];
  let { from, newFrom } = whole;
  for (const [to, newTo] of [...anchors(old, fresh, whole), [whole.to, whole.newTo]]) {
    if (from < to || newFrom < newTo) {
      const stretch = narrow(old, fresh, { from, to, newFrom, newTo });
      for (const change of myers(old, fresh, stretch)) changes.push(change);
    }
    [from, newFrom] = [to + 1, newTo + 1];
  }
  return changes;
}

/** The longest run, in order on both sides, of lines that each side has once.
 * @param {string[]} old @param {string[]} fresh @param {Change} within */
function anchors(old, fresh, { from, to, newFrom, newTo }) {
  const [UNSEEN, REPEATED] = [-1, -2];
  /** @type {Map<string, number>} */
  const places = new Map();
  for (let i = from; i < to; i++) places.set(old[i], places.has(old[i]) ? REPEATED : i);
  const partner = new Int32Array(to).fill(UNSEEN);
  for (let j = newFrom; j < newTo; j++) {
    const i = places.get(fresh[j]) ?? UNSEEN;
    if (i >= 0) partner[i] = partner[i] === UNSEEN ? j : REPEATED;
  }
  /** The old line that ends the best run of each length. @type {number[]} */
  const ends = [];
  const previous = new Int32Array(to);
  for (let i = from; i < to; i++) {
    if (partner[i] < 0) continue;
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (partner[ends[middle]] < partner[i]) low = middle + 1;
      else high = middle;
    }
    previous[i] = ends[low - 1] ?? UNSEEN;
    ends[low] = i;
  }
  const run = [];
  for (let i = ends.at(-1) ?? UNSEEN; i >= 0; i = previous[i]) run.push([i, partner[i]]);
  return run.reverse();
}

/** @param {string[]} old @param {string[]} fresh @param {Change} within @returns {Change[]} */
function myers(old, fresh, within) {
  const { from, newFrom } = within;
  const [width, height] = [within.to - from, within.newTo - newFrom];
  if (!width || !height) return width || height ? [within] : [];
  /** After `d` edits, `k` of which are deletions, `reach[d][k]` old lines are used up.
   * @type {Int32Array[]} */
  const reach = [];
  /** @param {number} d @param {number} k */
  const deletes = (d, k) => k === d || (k > 0 && reach[d - 1][k - 1] >= reach[d - 1][k]);
  for (let d = 0; d <= MOST_EDITS; d++) {
    reach.push(new Int32Array(d + 1));
    for (let k = 0; k <= d; k++) {
      let x = d && (deletes(d, k) ? reach[d - 1][k - 1] + 1 : reach[d - 1][k]);
      let y = x + d - 2 * k;
      while (x < width && y < height && old[from + x] === fresh[newFrom + y]) (x++, y++);
      reach[d][k] = x;
      if (x >= width && y >= height) return retrace(d, k);
    }
  }
  let best = { k: 0, x: 0, y: 0 };
  reach[MOST_EDITS].forEach((x, k) => {
    const y = x + MOST_EDITS - 2 * k;
    if (x <= width && y <= height && x + y > best.x + best.y) best = { k, x, y };
  });
  if (best.x + best.y < 2 * MOST_EDITS) return [within];
  const head = retrace(MOST_EDITS, best.k);
  reach.length = 0;
  return head.concat(
    myers(old, fresh, { ...within, from: from + best.x, newFrom: newFrom + best.y }),
  );

  /** @param {number} d @param {number} k */ function retrace(d, k) {
    /** @type {Change[]} */
    const changes = [];
    for (; d > 0; d--) {
      const deleted = Number(deletes(d, k));
      k -= deleted;
      const x = reach[d - 1][k];
      const start = { from: from + x, newFrom: newFrom + x + d - 1 - 2 * k };
      const [to, newTo] = [start.from + deleted, start.newFrom + 1 - deleted];
      const next = changes.at(-1);
      if (next?.from === to && next.newFrom === newTo) Object.assign(next, start);
      else changes.push({ ...start, to, newTo });
    }
    return changes.reverse();
  }
}

/** Applies two people's edits of one text, or gives null if they touch the same place.
 * @param {string} base @param {string} mine @param {string} theirs */
export function merge(base, mine, theirs) {
  const old = splitLines(base);
  const edits = [mine, theirs]
    .map(splitLines)
    .flatMap((lines) =>
      diff(old, lines).map((c) => ({ ...c, text: lines.slice(c.newFrom, c.newTo).join("") })),
    )
    .sort((a, b) => a.from - b.from);
  let merged = "";
  let last = { from: -1, to: -1, text: "" };
  for (const edit of edits) {
    if (edit.from === last.from && edit.to === last.to && edit.text === last.text) continue;
    if (edit.from <= last.to) return null;
    merged += old.slice(Math.max(last.to, 0), edit.from).join("") + edit.text;
    last = edit;
  }
  return merged + old.slice(Math.max(last.to, 0)).join("");
}

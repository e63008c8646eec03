// Unpublished edits. They outlive navigation and reloads but not the tab, as they may hold secrets.

import { href } from "./route.js";

/**
 * @typedef {{ type: string, desc: string, appName: string, configTags: string }} Details
 * @typedef {object} Draft
 * @property {Version | null} base The version that the edit started from.
 * @property {string} content
 * @property {Details} details
 * @property {Target} target
 */

const PREFIX = "tinacos.draft";
/** Storing more characters than this on every keystroke would slow the typing. */
const STORED_LENGTH = 500_000;

/** @type {Map<string, Draft>} */
const drafts = new Map();
for (const [name, json] of Object.entries(sessionStorage)) {
  if (name.startsWith(PREFIX)) drafts.set(name, JSON.parse(json));
}

/** @param {Target} target A new config has only its namespace here. */
function nameOf({ tenant, group, dataId, beta, tag }) {
  return PREFIX + href("", { tenant, group, dataId, beta, tag });
}

/** @param {Target} target */
export function draftOf(target) {
  return drafts.get(nameOf(target));
}

/** @param {Target} target @param {Draft} draft */
export function saveDraft(target, draft) {
  const name = nameOf(target);
  drafts.set(name, draft);
  sessionStorage.removeItem(name);
  if (draft.content.length + (draft.base?.size ?? 0) > STORED_LENGTH) return;
  try {
    sessionStorage.setItem(name, JSON.stringify(draft));
  } catch {
    // The storage is full. The draft is still in memory, and closing the tab asks first.
  }
}

/** @param {Target} target */
export function discardDraft(target) {
  drafts.delete(nameOf(target));
  sessionStorage.removeItem(nameOf(target));
}

export function discardAllDrafts() {
  drafts.forEach((_, name) => sessionStorage.removeItem(name));
  drafts.clear();
}

export function hasDrafts() {
  return drafts.size > 0;
}

addEventListener("beforeunload", (event) => hasDrafts() && event.preventDefault());

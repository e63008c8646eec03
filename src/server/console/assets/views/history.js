// A config's versions as a timeline, with the difference between any two.

import { call, hasStatus, OWN, read, readVersion } from "../api.js";
import { diffView } from "../diff-view.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { go, href, pageIn, reload, targetIn } from "../route.js";
import { may } from "../session.js";
import { badge, button, empty, pager, select, toast, when } from "../ui.js";
import { authorOf, configHead, detailsDiff, detailsOf, readSummary } from "./config-page.js";

const PAGE_SIZE = 100;

/** @param {Target} target @param {Version} version @param {Version} newest What the page shows as current. */
async function restore(target, { revision }, newest) {
  try {
    await call("POST", OWN + "rollback", { ...target, revision, casMd5: newest.md5 ?? "absent" });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    reload();
    throw new Error(t("Someone changed this config meanwhile. Look again before you go on."));
  }
  toast(t("Restored revision {0}", String(revision)));
  go("history", target);
}

/** @param {Version} version */
function titleOf({ revision, operation }) {
  return `#${revision} ${{ create: t("Created"), update: t("Updated"), delete: t("Deleted") }[operation]}`;
}

/** @type {View} */
export async function historyView(params, signal) {
  const target = targetIn(params);
  const pageNo = pageIn(params);
  /** @type {(pageNo: number, pageSize: number) => Promise<Page<Version>>} */
  const readPage = (pageNo, pageSize) => read("history", { ...target, pageNo, pageSize }, signal);
  const [page, summary] = await Promise.all([
    readPage(pageNo, PAGE_SIZE),
    readSummary(target, signal),
  ]);
  const head = configHead("history", target, summary);
  const versions = page.pageItems;
  if (!versions.length) return [head, h("div", "card", empty(t("There is no history.")))];
  const newest = pageNo === 1 ? versions[0] : (await readPage(1, 1)).pageItems[0];
  const older =
    pageNo < page.pagesAvailable ? (await readPage(pageNo * PAGE_SIZE + 1, 1)).pageItems : [];

  const to = Number(params.get("to")) || versions[0].revision;
  const pinned = Number(params.get("from"));
  const known = [...versions, ...older];
  const previous = known.find((version) => version.revision < to)?.revision ?? -1;
  const from = pinned || previous;
  const [before, after] = await Promise.all(
    [from, to].map((revision) =>
      revision > 0 ? readVersion({ ...target, revision }, signal) : null,
    ),
  );
  /** @param {Params} changes */
  const here = (changes) => ({
    ...target,
    page: pageNo > 1 && pageNo,
    from: pinned,
    to,
    ...changes,
  });

  const items = versions.map((version) => {
    const { revision, md5 } = version;
    const ariaCurrent = revision === to ? "true" : null;
    const isCurrent = revision === newest.revision && md5 !== null;
    const restorable = md5 && !isCurrent && may("w", target);
    return h(
      "li",
      { className: version.operation, ariaCurrent },
      h(
        "a",
        { id: `revision-${revision}`, href: href("history", here({ to: revision })) },
        h("b", "", titleOf(version)),
        h("small", "", authorOf(version), " · ", when(version.time)),
      ),
      isCurrent && badge(t("Current"), "good"),
      restorable && button(t("Restore"), () => restore(target, version, newest)),
    );
  });

  const choices = new Map(
    [newest, ...known, ...(before ? [before] : [])].map((v) => [String(v.revision), titleOf(v)]),
  );
  const options = [
    ["0", t("the version before")],
    ...choices,
    ["-1", t("nothing (show it whole)")],
  ];
  const against = select(options, String(pinned), { id: "against", ariaLabel: t("Compare with") });
  against.onchange = () => go("history", here({ from: Number(against.value) }));
  const caption = h("span", "row", h("b", "", `#${to}`), t("compared with"), against);
  const pages = pager(page, (page) => href("history", { ...target, page, from: pinned }));
  return [
    head,
    h(
      "div",
      "history",
      h("div", "card", h("ol", "timeline", items), pages),
      h(
        "div",
        "stack",
        diffView(before?.content ?? "", after?.content ?? "", caption),
        before?.md5 && after?.md5 && detailsDiff(detailsOf(before), detailsOf(after)),
      ),
    ),
  ];
}

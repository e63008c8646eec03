// Every view is a URL: `#/view?parameters`.

/** Leaves out the parameters that are unset. @param {Params} params */
export function encode(params) {
  const set = Object.entries(params).filter(([, value]) => value !== undefined && value !== false);
  return new URLSearchParams(set.map(([name, value]) => [name, String(value)]));
}

/** @param {string} view @param {Params} [params] */
export function href(view, params = {}) {
  const query = String(encode(Object.fromEntries(Object.entries(params).filter(([, v]) => v))));
  return `#/${view}${query && "?"}${query}`;
}

export function current() {
  const [view, ...query] = location.hash.slice(2).split("?");
  return { view, params: new URLSearchParams(query.join("?")) };
}

/** Builds the current view again, from fresh data. */
export function reload() {
  dispatchEvent(new Event("hashchange"));
}

/** @param {string} view @param {Params} [params] */
export function go(view, params) {
  const before = location.href;
  location.hash = href(view, params);
  if (location.href === before) reload();
}

/** Just the name, without a variant or a summary's other fields. @param {Key} key @returns {Key} */
export function keyOf({ tenant, group, dataId }) {
  return { tenant, group, dataId };
}

/** @param {URLSearchParams} params @returns {Target} */
export function targetIn(params) {
  const tenant = tenantIn(params);
  const [group, dataId] = [params.get("group") ?? "DEFAULT_GROUP", params.get("dataId") ?? ""];
  return { tenant, group, dataId, beta: params.has("beta"), tag: params.get("tag") ?? undefined };
}

/** @param {URLSearchParams} params */
export function pageIn(params) {
  return Math.max(1, parseInt(params.get("page") ?? "") || 1);
}

/** @param {URLSearchParams} params */
export function tenantIn(params) {
  return (params.get("tenant") ?? "").replace(/^public$/i, "");
}

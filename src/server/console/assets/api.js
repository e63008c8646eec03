// Calls to the server. A call that needs a login waits for one and is then sent again.

import { t } from "./i18n.js";
import { encode } from "./route.js";

export const TOKEN = "tinacos.token";
export const OWN = "v1/tinacos/";
export const CONFIGS = "v1/cs/configs";
export const NAMESPACES = "v1/console/namespaces";
export const AUTH = "v1/auth/";

const LOGIN_NEEDED = ["unknown user!", "token invalid!", "token expired!"];

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} reason The server's words. */
  constructor(status, reason) {
    super(explain(status, reason));
    this.status = status;
    this.needsLogin = status === 403 && LOGIN_NEEDED.includes(reason);
  }
}

/** @param {number} status @param {string} reason */
function explain(status, reason) {
  if (status === 0) return t("The server cannot be reached. Check the connection and try again.");
  if (LOGIN_NEEDED.includes(reason)) return t("Sign in to continue.");
  if (reason.startsWith("authorization failed")) return t("You do not have permission to do this.");
  if (status === 404) return t("Not found: {0}", reason);
  if (status === 413) return t("That is too large: {0}", reason);
  if (status === 429) return t("Too many failed attempts. Wait a little and try again.");
  if (status >= 500) return t("The server cannot do this now: {0}", reason);
  return t("The server refused: {0}", reason);
}

/** @param {unknown} error @param {number} status */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

/** @param {Response} response */
async function reasonIn(response) {
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("json")) return String((await response.json()).message);
  // Anything else is a proxy's error page.
  if (!type.startsWith("text/plain")) return `HTTP ${response.status}`;
  return (await response.text()).replace(/^caused: (.*);$/s, "$1");
}

/** @typedef {{ body?: Blob, signal?: AbortSignal }} Options */

/**
 * One attempt. Paths are relative to the page, so any context path works.
 * @param {string} method @param {string} path @param {Params} params @param {Options} [options]
 */
export async function send(method, path, params, { body, signal } = {}) {
  const token = localStorage.getItem(TOKEN);
  const form = encode(params);
  const inBody = !body && (method === "POST" || method === "PUT");
  const response = await fetch(inBody ? path : `${path}?${form}`, {
    method,
    signal,
    body: inBody ? form : body,
    cache: "no-store",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "");
  });
  if (!response.ok) throw new ApiError(response.status, await reasonIn(response));
  return response;
}

/** @type {() => Promise<boolean>} */
let askForLogin = async () => false;

/** @param {typeof askForLogin} ask Tells whether the person signed in. */
export function onLoginNeeded(ask) {
  askForLogin = ask;
}

/** @type {typeof send} */
export async function request(...args) {
  try {
    return await send(...args);
  } catch (error) {
    if (error instanceof ApiError && error.needsLogin && (await askForLogin()))
      return send(...args);
    throw error;
  }
}

/** @param {string} method @param {string} path @param {Params} params @param {Options} [options] */
export async function call(method, path, params, options) {
  return (await request(method, path, params, options)).json();
}

/** Reads one of tinacos's own endpoints. @param {string} name @param {Params} params @param {AbortSignal} [signal] */
export function read(name, params, signal) {
  return call("GET", OWN + name, params, { signal });
}

/**
 * A version with its content, or null if there is none.
 * @param {Target & { revision?: number }} target @param {AbortSignal} [signal]
 * @returns {Promise<Version | null>}
 */
export function readVersion(target, signal) {
  return read("config", target, signal).catch((e) =>
    hasStatus(e, 404) ? null : Promise.reject(e),
  );
}

/** @param {AbortSignal} [signal] @returns {Promise<Namespace[]>} */
export async function readNamespaces(signal) {
  return (await call("GET", NAMESPACES, {}, { signal })).data;
}

/** @param {string} type @param {string} content @param {AbortSignal} [signal] @returns {Promise<Problem | null>} */
export function check(type, content, signal) {
  return call("POST", OWN + "check", { type, content }, { signal });
}

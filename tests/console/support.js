// Starts the real program and a real browser, and calls the server the way other clients do.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, afterEach, before, beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const PROGRAM =
  process.env.TINACOS_PROGRAM ?? path.join(import.meta.dirname, "../../target/debug/tinacos");
export const ADMIN = { username: "admin", password: "a long password" };
export const GROUP = "DEFAULT_GROUP";

export function md5(content) {
  return createHash("md5").update(content).digest("hex");
}

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `never true: ${condition}`);
  }
}

export async function startServer(flags = ["--auth", "off"]) {
  const data = await mkdtemp(path.join(tmpdir(), "tinacos-console-"));
  const child = spawn(PROGRAM, ["serve", "--listen", "127.0.0.1:0", "--data", data, ...flags], {
    env: { ...process.env, TINACOS_ADMIN_PASSWORD: ADMIN.password },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const address = () => log.match(/Listening on (\S+)\n/)?.[1];
  await Promise.race([until(address), exited.then(() => assert.ok(address(), log))]);
  const url = address();

  /** Calls as the administrator. */
  function call(method, route, params = {}, headers = {}) {
    const form = new URLSearchParams({ ...(flags.includes("on") && ADMIN), ...params });
    if (method === "POST") return fetch(url + route, { method, headers, body: form });
    return fetch(`${url}${route}?${form}`, { method, headers });
  }
  return {
    url,
    call,
    async publish(dataId, content, more) {
      const answer = await call("POST", "v1/cs/configs", {
        dataId,
        group: GROUP,
        content,
        ...more,
      });
      assert.equal(await answer.text(), "true");
    },
    /** The exact content, or null. */
    async get(dataId, more) {
      const answer = await call("GET", "v1/cs/configs", { dataId, group: GROUP, ...more });
      return answer.status === 404 ? null : Buffer.from(await answer.arrayBuffer()).toString();
    },
    /** One long poll by a host that has `content`. Gives the keys that changed. */
    async poll(dataId, content, host, timeout = 30_000) {
      const headers = { "Long-Pulling-Timeout": timeout, "X-Forwarded-For": host };
      const params = { "Listening-Configs": `${dataId}\x02${GROUP}\x02${md5(content)}\x01` };
      return (await call("POST", "v1/cs/configs/listener", params, headers)).text();
    },
    async stop() {
      child.kill();
      await exited;
      await rm(data, { recursive: true, force: true });
    },
  };
}

export function startBrowser() {
  const executablePath = process.env.PATH.split(path.delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
    .find(existsSync);
  assert.ok(executablePath, "these tests need chromium on PATH");
  const quiet = ["background-networking", "component-update", "sync", "quic", "gpu"];
  return chromium.launch({ executablePath, args: quiet.map((name) => `--disable-${name}`) });
}

/** Runs in the page, which by itself turns busy only a task after its URL has changed. */
function markBusyAtOnce() {
  window.navigation.addEventListener("navigate", ({ hashChange }) => {
    if (hashChange) document.querySelector("main").ariaBusy = "true";
  });
}

/** The page, unless it is about to be replaced. Its old controls would swallow a click. */
const AT_REST = "body:has(> main:not([aria-busy]))";

/**
 * Gives each test of a file a fresh server and page. A test fails if its page throws, breaks the
 * Content-Security-Policy or asks another host for anything.
 */
export function useConsole(flags) {
  let browser, faults;
  const body = () => app.page.locator(AT_REST);
  const shown = () => body().locator("main > *").first().waitFor();
  const app = {
    async open(view = "", params = {}) {
      await app.page.goto(`${app.server.url}#/${view}?${new URLSearchParams(params)}`);
      await shown();
    },
    openConfig: (dataId, view = "config", more = {}) =>
      app.open(view, { group: GROUP, dataId, ...more }),
    /** What is in front: the last dialog, or else the page. */
    front: () => app.page.locator(`${AT_REST}, dialog`).last(),
    button: (name) => app.front().getByRole("button", { name, exact: true }),
    link: (name) => body().getByRole("link", { name, exact: true }),
    field: (name) => app.front().getByLabel(name, { exact: true }),
    see: (text) => app.page.getByText(text).filter({ visible: true }).first().waitFor(),
    editor: () => body().locator("textarea"),
    /** Presses a button that opens a dialog. */
    async ask(name) {
      await app.button(name).click();
      await app.page.locator("dialog").waitFor();
    },
    /** Presses a dialog's button and waits for what it does. */
    async agree(name) {
      await app.button(name).click();
      await app.page.locator("dialog").waitFor({ state: "detached" });
      await shown();
    },
    async publish() {
      await app.ask("Review and publish");
      await app.agree("Publish");
    },
    /** Types at an offset of the editor's text. */
    async typeAt(offset, text) {
      await app.editor().evaluate((area, at) => {
        area.focus();
        area.setSelectionRange(at, at);
      }, offset);
      await app.page.keyboard.type(text);
    },
  };
  before(async () => (browser = await startBrowser()));
  after(() => browser.close());
  beforeEach(async () => {
    faults = [];
    app.server = await startServer(flags);
    app.page = await browser.newPage({ locale: "en-US" });
    app.page.setDefaultTimeout(30_000);
    await app.page.addInitScript(markBusyAtOnce);
    app.page.on("dialog", (dialog) => dialog.accept());
    app.page.on("pageerror", (error) => faults.push(error.stack));
    app.page.on(
      "console",
      (line) => /Security Policy/.test(line.text()) && faults.push(line.text()),
    );
    app.page.on("request", (request) => {
      if (!request.url().includes(new URL(app.server.url).host)) faults.push(request.url());
    });
  });
  afterEach(async () => {
    await app.page.close();
    await app.server.stop();
    assert.deepEqual(faults, []);
  });
  return app;
}

// Finding and moving configs, and what holds for every page.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import path from "node:path";
import { test } from "node:test";

import { GROUP, startServer, until, useConsole } from "./support.js";

const app = useConsole([]);
const listed = async () => (await app.page.locator("a.name").allTextContents()).join(" ");

test("every file is served under a strict policy, and all weigh under 150 KB", async () => {
  const folder = path.join(import.meta.dirname, "../../src/server/console/assets");
  const files = (await readdir(folder, { recursive: true })).filter((f) => /\.(?!ts)\w+$/.test(f));
  let total = 0;
  for (const file of files) {
    const answer = await fetch(`${app.server.url}console/${file}`);
    const served = await answer.text();
    assert.ok(
      served === (await readFile(path.join(folder, file), "utf8")),
      `${file} is not built in`,
    );
    const policy = answer.headers.get("Content-Security-Policy");
    assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe/);
    total += Buffer.byteLength(served);
  }
  assert.ok(files.length > 10 && total < 150_000, `${total} bytes`);
  assert.equal((await fetch(new URL("/", app.server.url))).url, app.server.url);
  assert.equal((await fetch(`${app.server.url}console/types.d.ts`)).status, 404);
});

test("the list is searched while typing and paged, and Back returns to it", async () => {
  const names = Array.from({ length: 52 }, (_, i) => `app-${10 + i}`);
  await Promise.all(names.map((name) => app.server.publish(name, `port of ${name}.`)));
  await app.open();
  await app.see("52 in all");
  await app.button("Next").click();
  await until(async () => (await listed()) === "app-60 app-61");
  await app.page.keyboard.press("/");
  await app.page.keyboard.type("APP-42");
  await until(async () => (await listed()) === "app-42");
  await app.link("app-42").click();
  await app.editor().waitFor();
  await app.page.goBack();
  await until(async () => (await listed()) === "app-42");
  await app.field("Search in").selectOption("content");
  await app.field("Search").fill("of app-17.");
  await until(async () => (await listed()) === "app-17");
});

test("configs are cloned into a new namespace and deleted, and then the namespace can go", async () => {
  for (const name of ["a", "b", "c"]) await app.server.publish(name, name);
  await app.open("namespaces");
  await app.ask("New namespace");
  await app.field("ID").fill("prod");
  await app.agree("Create");

  await app.link("Configs").click();
  await app.field("Select a").check();
  await app.field("Select b").check();
  await app.ask("Clone");
  await app.button("Clone").click();
  await app.see("Nothing was cloned");
  await app.field("To namespace").selectOption("prod");
  await app.agree("Clone");
  await until(async () => (await listed()) === "a b");
  assert.equal(await app.server.get("b", { tenant: "prod" }), "b");

  await app.link("Namespaces").click();
  await app.ask("Edit");
  await app.field("Name").fill("Production");
  await app.agree("Save");
  await app.ask("Delete");
  await app.button("Delete").click();
  await app.see("The server refused");
  await app.agree("Cancel");
  await app.link("Production").click();
  await app.field("Select all").check();
  await app.ask("Delete");
  await app.agree("Delete");
  await app.see("No configs yet");
  assert.equal(await app.server.get("a"), "a");
  await app.link("Namespaces").click();
  await app.page.getByRole("heading", { name: "Namespaces" }).waitFor();
  await app.ask("Delete");
  await app.agree("Delete");
  await until(async () => (await listed()) === "public");
});

test("an export is imported after a preview that writes nothing", async () => {
  await app.server.publish("a", "a\r\n");
  await app.server.publish("b", "b");
  await app.server.publish("b", "other", { tenant: "prod" });
  await app.open();
  const [zip] = await Promise.all([
    app.page.waitForEvent("download"),
    app.button("Export all").click(),
  ]);

  await app.open("import", { tenant: "prod" });
  await app
    .field("Zip file")
    .setInputFiles({ name: "x.zip", mimeType: "text/plain", buffer: Buffer.from("no") });
  await app.see(/The server refused.*zip/);
  await app.field("Zip file").setInputFiles(await zip.path());
  await app.see("Choose to skip or overwrite");
  await app.field("If a config exists already").selectOption("OVERWRITE");
  await app.see("Will be overwritten");
  assert.equal(await app.server.get("a", { tenant: "prod" }), null);
  await app.button("Import 2").click();
  await app.see("Imported 2");
  assert.equal(await app.server.get("a", { tenant: "prod" }), "a\r\n");
  assert.equal(await app.server.get("b", { tenant: "prod" }), "b");
});

test("markup in any field stays text, and no page is wider than a phone", async () => {
  const markup = `"'><img src=x onerror=alert(1)></textarea><script>{0}</script>`;
  const fields = { desc: markup, appName: markup, config_tags: markup, src_user: markup };
  await app.server.publish("a.html", "first", fields);
  await app.server.publish("a.html", markup, { ...fields, type: "html" });
  await app.server.publish("a.html", `${markup} beta`, { ...fields, betaIps: "10.0.0.1" });
  const namespace = { customNamespaceId: "n", namespaceName: markup, namespaceDesc: markup };
  assert.equal(
    await (await app.server.call("POST", "v1/console/namespaces", namespace)).text(),
    "true",
  );
  await app.page.setViewportSize({ width: 360, height: 700 });

  const key = { group: GROUP, dataId: "a.html" };
  const pages = [
    ...["config", "history", "beta"].map((view) => [view, key]),
    ["", {}],
    ["namespaces", {}],
    ["import", { tenant: markup }],
    ["new", { tenant: markup }],
    ["config", { group: GROUP, dataId: markup }],
  ];
  for (const [view, params] of pages) {
    await app.open(view, params);
    assert.match(await app.page.locator("main").textContent(), /<img src=x/, view);
    assert.equal(await app.page.locator("main img, main script").count(), 0, view);
    assert.equal(await app.page.evaluate(() => document.documentElement.scrollWidth), 360, view);
  }
  await app.openConfig("a.html");
  assert.equal(await app.editor().inputValue(), markup);
  assert.equal(await app.field("Application").inputValue(), markup);
});

test("the command that an empty server shows publishes a config", async () => {
  await app.open("", { tenant: "prod" });
  execSync(await app.page.locator("pre").textContent(), { stdio: "ignore" });
  assert.equal(await app.server.get("app.yaml", { tenant: "prod" }), "greeting: hello");
  await app.openConfig("app.yaml", "config", { tenant: "prod" });
  await app.see("Valid yaml");
});

test("a long name does not break its group, nor a low window hide a syntax error", async () => {
  const name = "com.example.orders.".repeat(8) + "json";
  await app.server.publish(name, "{", { type: "json" });
  await app.page.setViewportSize({ width: 1000, height: 500 });
  await app.open();
  const lines = await app.page.getByRole("cell", { name: GROUP, exact: true }).evaluate((cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
  });
  assert.equal(lines, 1);
  await app.openConfig(name);
  const { y, height } = await app.page.getByRole("button", { name: /^Line 1/ }).boundingBox();
  assert.ok(y + height <= 500, `the error ends at ${y + height}`);
});

test("a mirror offers no edits, and its status follows its link", async (context) => {
  const upstream = await startServer();
  context.after(upstream.stop);
  await upstream.publish("a", "one");
  await app.server.stop();
  app.server = await startServer(["--upstream", new URL(upstream.url).origin]);
  assert.equal(await app.server.get("a"), "one");
  await app.open();
  await app.see("This is a mirror");
  await app.link("a").click();
  await app.see("Read only");
  await app.open("status");
  await app.see("Mirror of");
  await app.see(/^Up$/);
  await upstream.stop();
  await app.see(/^Down$/);
});

test("the language and the theme can be switched, and are remembered", async () => {
  await app.open("status");
  await app.see("Standalone");
  const colour = () => app.page.evaluate(() => getComputedStyle(document.documentElement).color);
  const light = await colour();
  await app.button("Light or dark").click();
  await app.button("中文").click();
  await app.see("单机");
  await app.page.reload();
  await app.see("单机");
  assert.notEqual(await colour(), light);
});

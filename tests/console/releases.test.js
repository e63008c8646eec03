// History, betas and tags.

import assert from "node:assert/strict";
import { test } from "node:test";

import { GROUP, until, useConsole } from "./support.js";

const app = useConsole();
const diffShown = async () => (await app.page.locator("del, ins").allTextContents()).join(" ");

async function servedTo(host) {
  const key = { dataId: "a", group: GROUP };
  return (await app.server.call("GET", "v1/cs/configs", key, { "X-Forwarded-For": host })).text();
}

test("any two versions can be compared, and one click restores one", async () => {
  for (const content of ["one", "two", "three"]) await app.server.publish("a", content);
  await app.openConfig("a", "history");
  assert.equal(await diffShown(), "two three");
  const oldest = await app.page.locator(".timeline b").last().textContent();
  await app.field("Compare with").selectOption({ label: oldest });
  await until(async () => (await diffShown()) === "one three");
  await app.page.locator(".timeline a").nth(1).click();
  await until(async () => (await diffShown()) === "one two");

  await app.button("Restore").last().click();
  await until(async () => (await diffShown()) === "three one");
  assert.equal(await app.server.get("a"), "one");
});

test("a restore does not overwrite a version that the page has not shown", async () => {
  for (const content of ["one", "two"]) await app.server.publish("a", content);
  await app.openConfig("a", "history");
  await app.server.publish("a", "theirs");
  await app.button("Restore").click();
  await app.see("Someone changed this config");
  assert.equal(await app.server.get("a"), "theirs");
});

test("a deleted config can be found and restored", async () => {
  await app.server.publish("a", "one");
  await app.openConfig("a");
  await app.ask("Delete");
  await app.agree("Delete");
  assert.equal(await app.server.get("a"), null);
  await app.field("Deleted").check();
  await app.link("a").click();
  await app.button("Restore").click();
  await app.see("Restored revision");
  assert.equal(await app.server.get("a"), "one");
});

test("a beta goes to the chosen hosts, can be edited, and is promoted", async () => {
  await app.server.publish("a", "old", { desc: "kept" });
  await Promise.all(
    ["10.0.0.1", "10.0.0.2"].map((host) => app.server.poll("a", "old", host, 1000)),
  );
  await app.openConfig("a");
  await app.editor().fill("new");
  await app.ask("Review and publish");
  await app.field("To some hosts first (beta)").check();
  await app.button("Publish").click();
  await app.see("Choose at least one host");
  await app.field("10.0.0.1").check();
  await app.field("Other addresses").fill("10.0.0.9");
  await app.agree("Publish");
  const served = () => Promise.all(["10.0.0.1", "10.0.0.2", "10.0.0.9"].map(servedTo));
  assert.deepEqual(await served(), ["new", "old", "new"]);

  await app.link("Edit").click();
  await app.editor().fill("newer");
  await app.publish();
  assert.deepEqual(await served(), ["newer", "old", "newer"]);

  await app.ask("Promote");
  await app.agree("Promote");
  assert.deepEqual(await served(), ["newer", "newer", "newer"]);
  await app.link("Beta").click();
  await app.see("No beta is running");
  await app.link("Content").click();
  assert.equal(await app.field("Description").inputValue(), "kept");
});

test("a beta is not promoted over a newer base, and can be stopped", async () => {
  await app.server.publish("a", "old");
  await app.server.publish("a", "beta", { betaIps: "10.0.0.1" });
  await app.openConfig("a", "beta");
  await app.ask("Promote");
  await app.server.publish("a", "theirs");
  await app.agree("Promote");
  await until(async () => (await diffShown()) === "theirs beta");
  await app.ask("Stop");
  await app.agree("Stop");
  assert.equal(await servedTo("10.0.0.1"), "theirs");
});

test("a tag's content is edited apart from the base", async () => {
  await app.server.publish("a", "base");
  await app.server.publish("a", "tagged", { tag: "eu" });
  await app.openConfig("a");
  await app.field("Variant").selectOption({ label: "Tag eu" });
  await until(async () => (await app.editor().inputValue()) === "tagged");
  await app.editor().fill("edited");
  await app.publish();
  assert.equal(await app.server.get("a", { tag: "eu" }), "edited");
  assert.equal(await app.server.get("a"), "base");
});

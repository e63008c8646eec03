// Writing and publishing content.

import assert from "node:assert/strict";
import { test } from "node:test";

import { GROUP, until, useConsole } from "./support.js";

const app = useConsole();

test("an empty server leads to the first config, whose syntax is checked at its line", async () => {
  await app.open();
  await app.see("curl");
  await app.link("Write the first config").click();
  await app.field("Data ID").fill("app.json");
  await app.editor().fill('{\n  "a": 1,\n  "b" 2\n}');
  await app.see("Line 3, column");
  assert.equal(await app.page.locator(".lines .problem").textContent(), '  "b" 2');
  await app.ask("Review and publish");
  await app.button("Publish anyway").waitFor();
  await app.agree("Cancel");

  await app.typeAt(17, ":");
  await app.see("Valid json");
  await app.publish();
  await app.see("Revision");
  assert.equal(await app.server.get("app.json"), '{\n  "a": 1,\n  "b": 2\n}');
});

test("a watcher receives what the browser published, and the rollout follows it", async () => {
  await app.server.publish("a.txt", "one");
  const woken = app.server.poll("a.txt", "one", "10.0.0.1");
  await app.openConfig("a.txt", "rollout");
  await app.see("1 of 1 up to date");
  await app.link("Content").click();
  await app.editor().fill("two");
  await app.page.keyboard.press("Control+s");
  assert.deepEqual(await app.page.locator("dialog del").textContent(), "one");
  assert.deepEqual(await app.page.locator("dialog ins").textContent(), "two");
  await app.agree("Publish");
  assert.match(await woken, /^a\.txt%02/);
  assert.equal(await app.server.get("a.txt"), "two");

  await app.link("Rollout").click();
  await app.see("0 of 1 up to date");
  await app.server.poll("a.txt", "two", "10.0.0.1", 1000);
  await app.see("1 of 1 up to date");
});

test("saving changes no byte that the person did not change", async () => {
  const cases = [
    ["a\r\nb\r\n", "a\r\nX\r\nYb\r\n"],
    ["a\nb", "a\nX\nYb"],
    ["a\rb\rc", "a\rX\rYb\rc"],
    ["a\r\nb\nc\rd\r\n\n", "a\r\nX\nYb\nc\rd\r\n\n"],
    ["\uFEFFa\r\nb", "\uFEFFa\r\nX\r\nYb"],
    ["\n\nb \t\u00A0\u2028\0😀+%26 \n\n", "\n\nX\nYb \t\u00A0\u2028\0😀+%26 \n\n"],
  ];
  for (const [index, [before, after]] of cases.entries()) {
    const dataId = `case${index}`;
    await app.server.publish(dataId, before);
    await app.openConfig(dataId);
    await app.typeAt(2, "Z");
    await app.page.keyboard.press("Backspace");
    await app.field("Description").fill("only this");
    await app.publish();
    await app.see("Revision");
    assert.equal(await app.server.get(dataId), before);

    await until(async () => !(await app.button("Discard").isVisible()));
    await app.typeAt(2, "X\nY");
    await app.publish();
    assert.equal(await app.server.get(dataId), after);
  }
});

test("a file is loaded byte for byte, unless it is not UTF-8", async () => {
  await app.server.publish("a", "old");
  await app.openConfig("a");
  const load = (buffer) =>
    app.page
      .locator("[type=file]")
      .setInputFiles({ name: "f.txt", mimeType: "text/plain", buffer });
  await load(Buffer.from([0xd6, 0xd0, 0xce, 0xc4]));
  await app.see("f.txt is not UTF-8");
  await load(Buffer.from("\uFEFF中文\r\nb\n"));
  await app.see("CRLF + LF");
  await app.publish();
  assert.equal(await app.server.get("a"), "\uFEFF中文\r\nb\n");
});

test("large content is edited in parts and saved whole", async () => {
  const content = Array.from({ length: 30_000 }, (_, i) => `key${i}=value\r\n`).join("");
  await app.server.publish("big", content);
  await app.openConfig("big");
  await app.field("Find").fill("key25000=value");
  await app.page.keyboard.press("Enter");
  await app.page.keyboard.press("Enter");
  assert.equal(await app.page.locator(".found").textContent(), "key25000=value");
  await app.editor().focus();
  await app.page.keyboard.type("found");
  await app.field("Line").fill("3");
  await app.page.keyboard.press("Enter");
  await app.page.keyboard.type("#");
  await app.ask("Review and publish");
  assert.deepEqual(await app.page.locator("ins").allTextContents(), ["#key2=value", "found"]);
  await app.agree("Publish");
  const expected = content.replace("key25000=value", "found").replace("key2=", "#key2=");
  assert.ok((await app.server.get("big")) === expected);
});

test("a large paste is kept whole", async () => {
  const pasted = "a line of text\n".repeat(20_000);
  await app.server.publish("a", "first\r\nlast");
  await app.openConfig("a");
  await app.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await app.typeAt(6, "");
  await app.page.evaluate((text) => navigator.clipboard.writeText(text), pasted);
  await app.page.keyboard.press("Control+v");
  await app.see("Large content");
  await app.publish();
  assert.ok((await app.server.get("a")) === `first\r\n${pasted.replaceAll("\n", "\r\n")}last`);
});

test("Select All copies and replaces every part, and that can be undone", async () => {
  const content = Array.from({ length: 5000 }, (_, i) => `key${i}\n`).join("");
  await app.server.publish("a", content);
  await app.openConfig("a");
  await app.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  const press = async (...keys) => {
    for (const key of keys) await app.editor().press(key);
  };
  await press("Control+a", "Control+c");
  assert.ok((await app.page.evaluate(() => navigator.clipboard.readText())) === content);
  await press("Delete");
  await app.button("Discard").waitFor();
  await press("Control+z");
  await app.button("Discard").waitFor({ state: "hidden" });
  await press("Control+a", "Control+x", "Control+v");
  await app.button("Discard").waitFor({ state: "hidden" });
  await app.page.evaluate(() => navigator.clipboard.writeText("short\n"));
  await press("Control+a", "Control+v", "x");
  await app.publish();
  assert.equal(await app.server.get("a"), "short\nx");
});

test("the coloured copy wraps where the textarea does", async () => {
  const pieces = [
    "key: ",
    '"quoted text" ',
    "\t",
    "中文，",
    "😀",
    "    ",
    "# note ",
    "a-b/c".repeat(9),
  ];
  const line = (i) => Array.from({ length: i % 40 }, (_, j) => pieces[(i * j + j) % 8]).join("");
  await app.server.publish("a", Array.from({ length: 200 }, (_, i) => line(i)).join("\n"), {
    type: "yaml",
  });
  await app.openConfig("a");
  for (const width of [360, 777, 1280]) {
    await app.page.setViewportSize({ width, height: 700 });
    const [typed, copy] = await app.editor().evaluate((area) => {
      area.style.height = "0";
      const padding = parseFloat(getComputedStyle(area).paddingTop);
      return [area.scrollHeight - padding, area.previousElementSibling.offsetHeight];
    });
    assert.equal(typed, copy);
  }
});

test("an edit survives other pages, Back and a reload, until it is discarded", async () => {
  await app.server.publish("a", "old");
  await app.openConfig("a");
  await app.editor().fill("mine");
  await app.link("Configs").click();
  await app.page.locator("td").getByText("Unpublished edits").waitFor();
  await app.page.goBack();
  assert.equal(await app.editor().inputValue(), "mine");
  await app.page.reload();
  assert.equal(await app.editor().inputValue(), "mine");
  await app.ask("Discard");
  await app.agree("Discard");
  await until(async () => (await app.editor().inputValue()) === "old");
});

async function publishIntoConflict() {
  await app.ask("Review and publish");
  await app.button("Publish").click();
  await app.see("Your edit is kept");
}

async function reviewAgainAndPublish() {
  await app.button("Review again").click();
  await app.see("Your changes");
  await app.agree("Publish");
}

test("a conflict overwrites nothing, and both changes can be combined", async () => {
  await app.server.publish("a", "1\n2\n3\n");
  await app.openConfig("a");
  await app.typeAt(0, "mine ");
  await app.server.publish("a", "1\n2\ntheirs\n", { src_user: "ann", desc: "hers" });
  await publishIntoConflict();
  await app.see("ann published this config");
  assert.equal(await app.server.get("a"), "1\n2\ntheirs\n");
  await reviewAgainAndPublish();
  assert.equal(await app.server.get("a"), "mine 1\n2\ntheirs\n");
  assert.equal(await app.field("Description").inputValue(), "hers");
});

test("a conflict in the same line keeps the edit, and replaces theirs only when asked", async () => {
  await app.server.publish("a", "old");
  await app.openConfig("a");
  await app.editor().fill("mine");
  await app.server.publish("a", "theirs");
  await publishIntoConflict();
  await app.agree("Cancel");
  assert.equal(await app.editor().inputValue(), "mine");
  await publishIntoConflict();
  assert.equal(await app.server.get("a"), "theirs");
  await reviewAgainAndPublish();
  assert.equal(await app.server.get("a"), "mine");
});

test("a new config does not overwrite one of the same name", async () => {
  await app.server.publish("a", "theirs");
  await app.open("new");
  await app.field("Data ID").fill("a");
  await app.editor().fill("mine");
  await publishIntoConflict();
  assert.equal(await app.server.get("a"), "theirs");
});

test("a config that was deleted during the edit can be published anew", async () => {
  await app.server.publish("a", "old");
  await app.openConfig("a");
  await app.editor().fill("mine");
  await app.server.call("DELETE", "v1/cs/configs", { dataId: "a", group: GROUP });
  await publishIntoConflict();
  await reviewAgainAndPublish();
  assert.equal(await app.server.get("a"), "mine");
});

test("a server that is gone is reported in words, and the edit stays", async () => {
  await app.server.publish("a", "old");
  await app.openConfig("a");
  await app.editor().fill("mine");
  await app.ask("Review and publish");
  await app.server.stop();
  await app.button("Publish").click();
  await app.front().getByText("The server cannot be reached").waitFor();
  assert.equal(await app.editor().inputValue(), "mine");
});

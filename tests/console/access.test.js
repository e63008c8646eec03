// The console with access control on.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { ADMIN, GROUP, until, useConsole } from "./support.js";

async function signIn(app, { username, password }) {
  await app.field("User name").fill(username);
  await app.field("Password").fill(password);
  await app.button("Sign in").click();
}

describe("accounts", () => {
  const app = useConsole(["--auth", "on"]);

  test("a link leads through the login, and the token stays out of URLs", async () => {
    const urls = [];
    app.page.on("request", (request) => urls.push(request.url()));
    await app.server.publish("a", "secret");
    await app.openConfig("a");
    await signIn(app, { ...ADMIN, password: "wrong" });
    await app.see("The name or the password is wrong");
    await signIn(app, ADMIN);
    assert.equal(await app.editor().inputValue(), "secret");
    assert.ok(!urls.some((url) => /token|password/i.test(url)));

    await app.editor().fill("unpublished");
    await app.ask("Sign out");
    await app.agree("Sign out");
    await app.see("Sign in to tinacos");
    assert.equal(await app.page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  });

  test("a user sees and does only what was granted", async () => {
    const ann = { username: "ann", password: "her own password" };
    await app.server.call("POST", "v1/console/namespaces", {
      customNamespaceId: "prod",
      namespaceName: "prod",
    });
    await app.server.publish("hidden", "x");
    for (const name of ["db", "web"]) await app.server.publish(name, "old", { tenant: "prod" });
    await app.open("users");
    await signIn(app, ADMIN);
    await app.ask("New user");
    await app.field("User name").fill(ann.username);
    await app.field("Password").fill(ann.password);
    await app.field("Namespace").selectOption("prod");
    await app.agree("Create");
    await app.ask("Add a permission");
    await app.field("Namespace").selectOption("prod");
    await app.field("Access").selectOption("w");
    await app.field("Data ID").fill("w*");
    await app.agree("Add");
    await app.see("prod:*:config/w*");
    await app.link("Configs").click();
    await app.button("Sign out").click();

    await signIn(app, ann);
    await app.link("db").click();
    await app.see("Read only");
    for (const hidden of [
      app.link("Users"),
      app.button("Delete"),
      app.button("Review and publish"),
    ]) {
      assert.equal(await hidden.count(), 0);
    }
    await app.openConfig("web", "config", { tenant: "prod" });
    await app.editor().fill("hers");
    await app.publish();
    await app.see(/Revision \d+ by ann/);
    assert.equal(await app.server.get("web", { tenant: "prod" }), "hers");
    await app.open("config", { group: GROUP, dataId: "hidden" });
    await app.see("You do not have permission");
  });

  test("permissions, roles and users can be taken away", async () => {
    const resource = "prod:SHOP:config/*";
    const permissions = JSON.stringify([{ resource, action: "r" }]);
    await app.server.call("POST", "v1/tinacos/users", {
      name: "bob",
      newPassword: "his own password",
      permissions,
    });
    const accounts = async () =>
      (await (await app.server.call("GET", "v1/tinacos/users", { q: "bob" })).json()).pageItems;
    await app.open("users");
    await signIn(app, ADMIN);
    await app.see(resource);
    await app.link("bob").click();
    await app.ask("Remove");
    await app.agree("Remove");
    assert.deepEqual((await accounts())[0].permissions, []);
    await app.ask("Remove the role");
    await app.agree("Remove");
    await app.ask("Add a role");
    await app.field("Role").fill("ops");
    await app.agree("Add");
    assert.deepEqual((await accounts())[0].roles, ["ops"]);
    await app.ask("Delete");
    await app.agree("Delete");
    assert.deepEqual(await accounts(), []);
  });

  test("changing one's own password keeps one signed in", async () => {
    await app.open();
    await signIn(app, ADMIN);
    await app.ask(ADMIN.username);
    await app.field("New password").fill("another password");
    await app.field("The same again").fill("another password");
    await app.agree("Save");
    await app.link("Status").click();
    await app.see("Access control");
    assert.equal((await app.server.call("GET", "v1/tinacos/me")).status, 403);
  });
});

describe("short sessions", () => {
  const app = useConsole(["--auth", "on", "--token-ttl", "8s"]);

  test("a login that expires during an edit is renewed, and the publish goes through", async () => {
    await app.server.publish("a", "old");
    await app.openConfig("a");
    await signIn(app, ADMIN);
    await app.editor().fill("mine");
    await app.ask("Review and publish");
    const accessToken = await app.page.evaluate(() => localStorage.getItem("tinacos.token"));
    await until(
      async () =>
        (await fetch(`${app.server.url}v1/tinacos/me?accessToken=${accessToken}`)).status === 403,
    );
    await app.button("Publish").click();
    await app.see("Your session has ended");
    await signIn(app, ADMIN);
    await until(async () => (await app.server.get("a")) === "mine");
  });
});

// Usage: node node-sdk.cjs HOST:PORT NAMESPACE [USER PASSWORD], in a scratch folder.

const assert = require("node:assert/strict");
const { EventEmitter, on } = require("node:events");
// NacosConfigClient does the same HTTP, but shares one client through a fixed local port.
const { DataClient } = require("nacos-config").NacosConfigClient;

const [dataId, group] = ["app.yml", "SDK"];
const first = "name: 配置 😀 + 50% & more \r\n";

/** @param {string[]} args */
async function main([serverAddr, namespace, username, password]) {
  const client = new DataClient({ serverAddr, namespace, username, password, cacheDir: "cache" });
  client.on("error", fail);

  assert.equal(await client.getConfig(dataId, group), null);
  assert.ok(await client.publishSingle(dataId, group, first));
  assert.equal(await client.getConfig(dataId, group), first);

  const listener = new EventEmitter();
  const heard = on(listener, "content", { signal: AbortSignal.timeout(20_000) });
  const next = async () => (await heard.next()).value[0];
  client.subscribe({ dataId, group }, (content) => listener.emit("content", content));
  assert.equal(await next(), first);
  for (const content of ["name: second", "name: third"]) {
    assert.ok(await client.publishSingle(dataId, group, content));
    assert.equal(await next(), content);
  }

  assert.ok(await client.remove(dataId, group));
  assert.equal(await next(), null);
  assert.equal(await client.getConfig(dataId, group), null);
}

/** @param {unknown} error */
function fail(error) {
  console.error(error);
  process.exit(1);
}

// The held poll would keep the process alive.
main(process.argv.slice(2)).then(() => process.exit(0), fail);

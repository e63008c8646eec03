"""Usage: python_sdk.py HOST:PORT NAMESPACE [USER PASSWORD], in a scratch folder."""

from __future__ import annotations

import queue
import sys

import nacos  # type: ignore[import-untyped]

DATA_ID, GROUP = "app.yml", "SDK"
FIRST = "\ufeffname: 配置 😀 + 50% & more \r\n"


def main(
    server: str, namespace: str, user: str | None = None, password: str | None = None
) -> None:
    client = nacos.NacosClient(
        server, namespace=namespace, username=user, password=password, logDir="logs"
    )
    # A snapshot could hide a server that fails.
    client.set_options(no_snapshot=True, default_timeout=20)

    assert client.get_config(DATA_ID, GROUP) is None
    assert client.publish_config(DATA_ID, GROUP, FIRST, config_type="yaml")
    assert client.get_config(DATA_ID, GROUP) == FIRST
    assert [item["dataId"] for item in client.get_configs()["pageItems"]] == [DATA_ID]

    heard: queue.Queue[str | None] = queue.Queue()
    client.add_config_watcher(DATA_ID, GROUP, lambda event: heard.put(event["content"]))
    for content in ["name: second", "name: third"]:
        assert client.publish_config(DATA_ID, GROUP, content)
        while (value := heard.get(timeout=20)) == FIRST:
            pass
        assert value == content, value

    assert client.remove_config(DATA_ID, GROUP)
    assert heard.get(timeout=20) is None
    assert client.get_config(DATA_ID, GROUP) is None

    if user is not None:
        try:
            client.get_config(DATA_ID, "OTHER")
        except nacos.NacosException:
            return
        raise AssertionError("another group could be read")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The official Python SDK's part in the benchmark; see ../clients.rs."""

import sys
import time

import nacos


def main(address: str, keys: int, folder: str) -> None:
    started = time.perf_counter()
    client = nacos.NacosClient(address, logDir=folder)
    client.set_options(snapshot_base=folder, failover_base=f"{folder}/failover")

    def changed(event: dict[str, str]) -> None:
        print(event["content"].partition("\n")[0], flush=True)

    received = 0
    for key in range(keys):
        name = f"app-{key}.properties"
        content = client.get_config(name, "G")
        received += len(content)
        client.add_config_watcher(name, "G", changed, content)
    print((time.perf_counter() - started) * 1000, received, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])

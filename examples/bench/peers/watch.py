"""The official Python SDK's part in the benchmark; see ../clients.rs."""

import sys
import time

import nacos


def main(address: str, keys: int, folder: str) -> None:
    started = time.perf_counter()
    client = nacos.NacosClient(address, logDir=folder)
    client.set_options(snapshot_base=folder, failover_base=f"{folder}/failover")

    def changed(_event: dict[str, str]) -> None:
        print("changed", flush=True)

    for key in range(keys):
        # This gets the config before it watches.
        client.add_config_watcher(f"app-{key}.properties", "G", changed)
    print((time.perf_counter() - started) * 1000, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])

"""A fog, an edge and their sensors' broker on one side of a link, and a cloud on the other."""

import subprocess
from pathlib import Path
from typing import Any

from ..bench import Bench
from ..mosquitto import Send, publisher, start_broker
from ..process import Process, program, wait_for
from ..site import Site, call
from .namespaces import CLOUD_ADDRESS, Link, inside

# Each namespace has ports of its own. The first is where the shipped Prometheus config looks.
CLOUD_API, FOG_API, MQTT_PORT = "127.0.0.1:7480", "127.0.0.1:7481", 1883
PROMETHEUS = "127.0.0.1:9090"
PROMETHEUS_CONFIG = Path(__file__).parents[3] / "configs/prometheus/prometheus.yml"


class MeteredSite(Site):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.link = self.enter_context(Link())
        self._uplink, self._api = f"tcp://{CLOUD_ADDRESS}:7400", CLOUD_API

    def start(self, name: str, *words: str | Path) -> Process:
        with inside(self.link.cloud if name == "cloud" else self.link.site):
            return super().start(name, *words)

    def call(self, path: str, body: object = None) -> Any:  # noqa: ANN401
        with inside(self.link.cloud):
            return super().call(path, body)

    def start_site_broker(self, settings: str = "") -> Send:
        with inside(self.link.site):
            start_broker(self, self.folder / "site-broker.conf", MQTT_PORT, settings)
            return publisher(self, MQTT_PORT)

    def start_nodes(self, job: str, cloud: tuple[str, ...], fog: tuple[str, ...] = ()) -> Send:
        send = self.start_site_broker("max_queued_messages 0")
        self.cloud(job, *cloud)
        self.fog(0, f"--http={FOG_API}", *fog)
        edge = self.edge(0, f"mqtt://127.0.0.1:{MQTT_PORT}/trips")
        self.wait_for_status("edges", "edge-0")
        wait_for(
            "the edge subscribes", lambda: self.check() and "subscribed" in edge.log.read_text()
        )
        return send

    def start_prometheus(self) -> None:
        flags = [f"--config.file={PROMETHEUS_CONFIG}", f"--web.listen-address={PROMETHEUS}"]
        command = [program("prometheus"), *flags, "--storage.tsdb.path=prometheus"]
        with inside(self.link.cloud):
            self.nodes["prometheus"] = self.enter_context(
                Process(command, self.folder / "prometheus.log")
            )

    def check_scrapes(self, seconds: int) -> None:
        """That every scrape of all three nodes, and of the results, has succeeded for so long."""
        with inside(self.link.cloud):
            answer = call(PROMETHEUS, f"query?query=min_over_time(up[{seconds}s])")
        if [series["value"][1] for series in answer["data"]["result"]] != ["1"] * 4:
            raise AssertionError(f"scrapes failed: {answer}")

    def submit(self, job: str) -> None:
        (path := self.folder / "next.sql").write_text(job)
        with inside(self.link.cloud):
            command = [str(self.binary), "submit", str(path), f"--api={CLOUD_API}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def fog_status(self) -> Any:  # noqa: ANN401
        """Asked on the site's side, so that it costs the link nothing."""
        with inside(self.link.site):
            return call(FOG_API, "status")

    def is_offloaded(self) -> bool:
        """Whether the fog runs every operator but the table's own."""
        return bool(self.fog_status()["operators"] == len(self.call("status")["operators"]) - 1)

    def moves(self) -> int:
        return sum(self.call("status")["moves"].values())

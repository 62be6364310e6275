"""The intake agent, which brings a company's own topics to the fleet topic."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import faust

from pipeline.settings.config import Config
from pipeline.streaming.clients import Cluster
from pipeline.streaming.forwarder import Forwarder
from pipeline.streaming.worker.metrics import Metrics, Standing


class IntakeAgent:
    """Faust supervises it, but its input comes from a consumer group of its own."""

    def __init__(self, cluster: Cluster, config: Config, metrics: Metrics) -> None:
        self._forwarder = Forwarder(
            cluster, config, lambda topic, count: metrics.dead_letters.labels(topic).inc(count)
        )
        self.problem = self._forwarder.problem
        self._thread = ThreadPoolExecutor(1, "intake")

    def attach(self, app: faust.App) -> None:
        async def intake(_: faust.StreamT[None]) -> None:
            loop = asyncio.get_running_loop()
            try:
                while True:
                    await loop.run_in_executor(self._thread, self._forwarder.step)
            finally:
                self._thread.submit(self._forwarder.close)  # after the step that is under way

        app.agent(app.channel(), name="intake")(intake)

    def standings(self) -> Iterator[Standing]:
        for place, (records, seconds) in self._forwarder.lag.items():
            yield Standing(place, records, seconds, None, {})

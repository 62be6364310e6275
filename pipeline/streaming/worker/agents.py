"""The Faust agents: for each input topic a domain agent, and a coordinator agent behind it.

Each event is a whole batch. An agent has one actor for each partition of its topic, and a
partition has one batch at a time with each agent, so none ever queues behind another.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter

from faust import ChannelT, StreamT

from pipeline.streaming.topics import Place
from pipeline.streaming.worker.layout import Layout
from pipeline.streaming.worker.schedule import Job
from pipeline.streaming.worker.seam import BatchApp
from pipeline.streaming.worker.tenure import Tenure

Offer = tuple[Tenure, Job]

_SMALL_STEP_SECONDS = 0.007  # of one core, with the broker's share


async def domain_agent(batches: StreamT[Offer]) -> None:
    async for tenure, job in batches:
        await tenure.learn(job)


async def coordinator_agent(lessons: StreamT[Offer]) -> None:
    async for tenure, job in lessons:
        await tenure.predict(job)


class Dispatcher:
    """Gives each agent the jobs that the partitions have ready for it.

    Small steps take turns, the longest waiting first. Each costs a transaction, and all at once
    they would only queue for the processor and hold back each other's readers.
    """

    def __init__(self, tenures: Callable[[], Iterable[Tenure]], cores: int) -> None:
        self._tenures = tenures
        self._turn_seconds, self._has_turn = _SMALL_STEP_SECONDS / cores, True
        self._channels: dict[str, ChannelT[Offer]] = {}
        self._to_learn, self._to_predict = asyncio.Event(), asyncio.Event()

    def add_agents(self, app: BatchApp, layout: Layout) -> None:
        for topic, partitions in layout.inputs.items():
            app.agent(app.batch_topic(topic), name=topic, concurrency=partitions)(domain_agent)
            channel = self._channels[topic] = app.channel()
            name = f"{topic}.coordinator"
            app.agent(channel, name=name, concurrency=partitions)(coordinator_agent)

    def changed(self) -> None:
        self._to_learn.set()
        self._to_predict.set()

    async def batches(self, timeout: float) -> dict[Place, Offer]:
        """What Faust's consumer fetches."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (offers := self._ready_to_learn()):
                    await self._to_learn.wait()
                return offers
        return {}

    async def pass_lessons_on(self) -> None:
        while True:
            await self._to_predict.wait()
            self._to_predict.clear()
            for tenure in self._tenures():
                if job := tenure.offer_to_predict(time.monotonic()):
                    await self._channels[tenure.place.topic].send(value=(tenure, job))

    def _ready_to_learn(self) -> dict[Place, Offer]:
        self._to_learn.clear()
        now, offers = time.monotonic(), {}
        for tenure in sorted(self._tenures(), key=attrgetter("schedule.stepped_at")):
            if job := tenure.offer_to_learn(now, self._has_turn):
                offers[tenure.place] = tenure, job
                if self._has_turn and job.step.is_small:
                    self._has_turn = False
                    asyncio.get_running_loop().call_later(self._turn_seconds, self._give_turn)
        return offers

    def _give_turn(self) -> None:
        self._has_turn = True
        self._to_learn.set()

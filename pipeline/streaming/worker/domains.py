"""The learners and coordinators of one input partition: one domain, or many of the fleet."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from pipeline.errors import UserError
from pipeline.learning.coordinator import Coordinator
from pipeline.learning.domain import DomainLearner, Lesson
from pipeline.learning.library import Library
from pipeline.messages.dead_letters import DeadLetter
from pipeline.messages.records import Decoded, Decoder
from pipeline.messages.snapshot import Member
from pipeline.messages.state import State
from pipeline.settings.config import MAIN_SCHEMA
from pipeline.streaming.marks import Stretch
from pipeline.streaming.parcels import Parcel
from pipeline.streaming.topics import Place
from pipeline.streaming.worker.fleet import Share, Sorter
from pipeline.streaming.worker.inbox import Step
from pipeline.streaming.worker.layout import Layout
from pipeline.streaming.worker.pooling import pooled_parcels
from pipeline.streaming.worker.work import Domain, Lessons, Output, Tally, announce

_QUICK_SIZE = 64 << 10


class DomainWork:
    """`learn` and `predict` may run at once in two threads, each taking its steps in order."""

    def __init__(self, layout: Layout, place: Place, library: Library, state: State | None) -> None:
        self._layout, self._place, self._library = layout, place, library
        self._config = config = layout.config
        self._only = layout.domain_of.get(place.topic)  # None on the fleet topic
        schema = MAIN_SCHEMA if self._only is None else config.schema_name(self._only)
        self._decoder = Decoder(config.schema(schema))
        self._encode = layout.encode_predictions
        parts = state.parts if state else {}
        self.domains = {name: self._restore(name, part) for name, part in parts.items()}
        if self._only is not None and not self.domains:
            self.domains[self._only] = self._restore(self._only, State())

    def learn(self, step: Step, now: float) -> tuple[Output, Lessons]:
        output = Output()
        sorter = Sorter(self._layout, self._place, self.domains)
        refused = sorter.refused
        lessons: Lessons = []
        for name, run, numbers, messages in self._shares(step, sorter):
            known = self.domains[name].learner if name in self.domains else self._config
            decoded = self._decoder.decode(name, messages, known.classes, run, numbers)
            refused += decoded.dead_letters
            if len(decoded.batch):
                lesson = self._teach(name, decoded, now)
                lessons.append((name, lesson))
                output.tallies.append((name, _tally(decoded, lesson)))
        output.parcels = self._parcels(step, [lesson for _, lesson in lessons], refused)
        output.parcels += sorter.passed_on
        output.dead_letters = len(refused)
        output.can_wait = step.is_small and not (step.marks or sorter.passed_on)
        return output, [pair for pair in lessons if self.domains[pair[0]].coordinator]

    def is_quick(self, step: Step) -> bool:
        """One message can ripen any number of implied labels, or hold a large picture."""
        is_plain = self._config.labels.implied is None and not self._decoder.has_arrays
        return is_plain and step.size < _QUICK_SIZE

    def predict(self, lessons: Lessons) -> Output:
        output = Output()
        for name, lesson in lessons:
            coordinator = self.domains[name].coordinator
            assert coordinator
            for predictions in coordinator.predict(lesson, self._library):
                topic = self._layout.topics.predictions
                if len(predictions):
                    output.parcels.append(Parcel(topic, name.encode(), self._encode(predictions)))
                output.predictions.append(predictions)
        return output

    def owns(self, member: Member) -> bool:
        return member.role != "pooled" and member.domain in self.domains

    def state(self) -> State:
        return State(parts={name: domain.state() for name, domain in self.domains.items()})

    def _restore(self, name: str, state: State) -> Domain:
        config = self._config
        if self._only is None and name in config.all_domains:
            raise UserError(
                f"domain {name!r} has its models on the fleet topic, and a topic of its own "
                "would start it from nothing: take it out of `domains`"
            )
        if self._only not in (None, name):
            raise UserError(
                f"topic {self._place.topic} holds the models of {name!r}, not {self._only!r}: "
                "list new domains after the old ones in `domains`"
            )
        learner = DomainLearner(name, config, state.parts.get("learner"))
        if not config.is_target(name):
            return Domain(learner, None, **state.facts)
        coordinator = Coordinator(name, config, state.parts.get("coordinator"))
        return Domain(learner, coordinator, **state.facts)

    def _shares(self, step: Step, sorter: Sorter) -> Iterator[Share]:
        for run, group in groupby(step.stretches, key=lambda stretch: stretch.run):
            alike = list(group)
            messages = [message for stretch in alike for message in stretch.messages]
            whole = Stretch(run, np.concatenate([stretch.numbers for stretch in alike]), messages)
            yield from sorter.shares(whole) if self._only is None else [Share(self._only, *whole)]

    def _teach(self, name: str, decoded: Decoded, now: float) -> Lesson:
        if name not in self.domains:
            self.domains[name] = self._restore(name, State())
        domain = self.domains[name]
        lesson = domain.learner.learn(decoded.batch)
        domain.last_message_at = now
        if lesson.labels:
            domain.last_label_at = now
        return lesson

    def _parcels(
        self, step: Step, lessons: list[Lesson], refused: list[DeadLetter]
    ) -> list[Parcel]:
        layout, marks = self._layout, list(step.marks.values())
        snapshots = [snapshot for lesson in lessons for snapshot in lesson.snapshots]
        parcels = announce(layout, self._place, snapshots, marks)
        if self._config.learner.pooled:
            shared = [lesson.shared for lesson in lessons if len(lesson.shared)]
            parcels += pooled_parcels(layout, self._place, shared, marks)
        if refused:
            letters = [letter.encode() for letter in refused]
            parcels.append(Parcel(layout.topics.dead_letters, self._place.topic.encode(), letters))
        return parcels


def _tally(decoded: Decoded, lesson: Lesson) -> Tally:
    return Tally(
        records=int(np.count_nonzero(decoded.batch.is_record)),
        labels=lesson.labels,
        drifts=len(lesson.drifts),
        unknown_features=decoded.unknown_features,
        orphan_labels=lesson.orphans,
        expired_records=lesson.expired,
        sampled_away_records=lesson.sampled_away,
    )

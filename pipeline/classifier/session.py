"""A fleet of learners that grows with the features and classes that it meets."""

import logging
from dataclasses import replace
from typing import Any

from pipeline.classifier.vocabulary import Features, Label, Vocabulary
from pipeline.learning.compile import COMPILING, is_compiled
from pipeline.learning.direct.auto import AutoFleet
from pipeline.learning.direct.fleet import DetectorOf, Fleet, Plan
from pipeline.learning.direct.melanie import MelanieFleet
from pipeline.learning.layout import Layout
from pipeline.learning.methods import first_layout
from pipeline.messages.state import State
from pipeline.settings.learner import Learner
from pipeline.settings.schema import Schema

_log = logging.getLogger(__name__)


class Session:
    def __init__(self, settings: Learner, detector_of: DetectorOf, state: State | None) -> None:
        self._settings, self._detector_of = settings, detector_of
        self._vocabulary = Vocabulary({}, [])
        self._layout = first_layout(Schema(), settings, ())
        self._fleet: Fleet | None = None
        if state and state.parts:
            self._vocabulary = Vocabulary(state.facts["features"], state.facts["labels"])
            self._layout = Layout.from_facts(state.facts)
            self._fleet = self._rebuilt(state.parts["fleet"])

    def learn(self, domain: str, x: Features, y: Any) -> None:
        vocabulary = self._vocabulary.with_news(x, y)
        row, fleet = vocabulary.row(x), self._fleet
        if vocabulary is not self._vocabulary or not fleet:
            self._vocabulary = vocabulary
            fleet = self._fleet = self._rebuilt(fleet.state() if fleet else None)
        fleet.learn(domain, row, vocabulary.index_of(y))

    def predict(self, domain: str, x: Features) -> dict[Label, float]:
        if not self._fleet:
            return {}
        probabilities = self._fleet.predict(domain, self._vocabulary.row(x))
        return dict(zip(self._vocabulary.labels, probabilities.tolist(), strict=True))

    def state(self) -> State:
        facts = {"features": self._vocabulary.kinds, "labels": self._vocabulary.labels}
        parts = {"fleet": self._fleet.state()} if self._fleet else {}
        return State(facts | self._layout.facts(), parts=parts)

    def _rebuilt(self, state: State | None) -> Fleet:
        vocabulary, is_auto = self._vocabulary, self._settings.method == "auto"
        if not self._fleet and not is_compiled("direct" if is_auto else "melanie"):
            _log.warning(COMPILING)
        wanted = first_layout(Schema(features=vocabulary.kinds), self._settings, ())
        self._layout = replace(self._layout.with_features(wanted, ""), classes=vocabulary.classes)
        plan = Plan(self._layout, tuple(vocabulary.kinds), self._settings, self._detector_of)
        return (AutoFleet if is_auto else MelanieFleet)(plan, state)

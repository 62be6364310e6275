"""Melanie, a row at a time."""

from threading import get_ident

from pipeline.learning.arrays import Doubles
from pipeline.learning.direct.fleet import Plan, one_step
from pipeline.learning.library import Span
from pipeline.learning.melanie.pool import POOL_SIZE, Pool
from pipeline.learning.melanie.weights import Jury, Weights
from pipeline.learning.mixing import Panel
from pipeline.learning.steps import Stretch
from pipeline.messages.batch import LIVE, UNLABELLED
from pipeline.messages.snapshot import Edition, Member
from pipeline.messages.state import State


class MelanieFleet:
    def __init__(self, plan: Plan, state: State | None) -> None:
        self._layout, self._columns, self._settings, self._detector_of = plan
        self._steps = one_step(len(plan.columns))
        self._domains: dict[str, tuple[Pool, Weights]] = {}
        self._panels: dict[str, Panel] = {}
        self._juries: dict[str, tuple[int, Jury]] = {}  # with the thread that each is for
        self._places = self._layout.places(self._columns)
        for name, saved in state.parts.items() if state else ():
            self._domains[name] = self._open(name, saved.parts)
            self._seat(name)

    def learn(self, domain: str, row: list[float], label: int) -> None:
        if domain not in self._domains:
            self._domains[domain] = self._open(domain, {})
            self._seat(domain)
        self._take(domain, row, label)

    def predict(self, domain: str, row: list[float]) -> Doubles:
        return self._take(domain, row, UNLABELLED)

    def state(self) -> State:
        return State(
            parts={
                name: State(parts={"pool": pool.state(), "weights": weights.state()})
                for name, (pool, weights) in self._domains.items()
            }
        )

    def _open(self, name: str, saved: dict[str, State]) -> tuple[Pool, Weights]:
        detector = self._detector_of(name)
        pool = Pool(self._layout, self._settings, name, saved.get("pool"), detector)
        return pool, Weights(name, self._settings, self._columns, saved.get("weights"))

    def _seat(self, name: str) -> None:
        self._juries.clear()
        panel = self._panels[name] = {}
        for generation, voter in self._domains[name][0].voters().items():
            member = Member("source", "", name, generation % POOL_SIZE)
            panel[member] = [Span(0, 1, Edition(member, 0, LIVE, 0, generation), voter)]

    def _jury(self, domain: str, pool: Pool, weights: Weights) -> Jury:
        thread, jury = self._juries.get(domain, (None, None))
        if not jury or thread != get_ident():
            others = [p for name, p in self._panels.items() if name != domain]
            panel = {member: spans for other in others for member, spans in other.items()}
            classes = self._layout.classes
            jury = weights.convene(pool.frozen, 1, classes, panel if self._settings.sources else {})
            if domain in self._domains:
                self._juries[domain] = get_ident(), jury
        return jury

    def _take(self, domain: str, row: list[float], label: int) -> Doubles:
        pool, weights = self._domains.get(domain) or self._open(domain, {})
        steps, jury = self._steps, self._jury(domain, pool, weights)
        steps.values[0], steps.labels[0] = row, label
        frozen, votes = pool.frozen, pool.blank_votes(1)
        _, drifted = pool.advance(steps, self._places, 0, 1, votes)
        if drifted:
            self._seat(domain)
        stretch = Stretch(steps, jury.classes, votes, frozen, drifted)
        probabilities: Doubles = weights.ask(jury, stretch, steps.labels).probabilities[0]
        return probabilities

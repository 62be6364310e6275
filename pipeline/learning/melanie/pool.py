"""A domain's pool: the ensemble that is learning, and those frozen by earlier drifts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pipeline.learning.arrays import Doubles, Floats, Words, floats, refill
from pipeline.learning.compile import borrowed, kernel
from pipeline.learning.layout import Layout, Places
from pipeline.learning.models.ballot import Ballot, new_ballot, vote_each_tree, vote_forest
from pipeline.learning.models.drift import DRIFT, WARNING, Detector, ask, new_ddm, update_ddm
from pipeline.learning.models.encoder import Encoder, Row, encode, new_encoder, new_row, observe
from pipeline.learning.models.forest import (
    clear_forest,
    forget_restarted,
    learn_forest,
)
from pipeline.learning.models.probabilities import likeliest
from pipeline.learning.models.published import (
    ForestVoter,
    forest_in_place,
    keep_votes,
    vote_and_keep,
)
from pipeline.learning.models.trees import (
    Forest,
    Growth,
    forest_arrays,
    new_forest,
)
from pipeline.learning.randomness import new_random
from pipeline.learning.steps import Steps, Voter
from pipeline.learning.trainer import Publication, labels_worth
from pipeline.messages.batch import UNLABELLED
from pipeline.messages.state import State
from pipeline.settings.learner import Learner

POOL_SIZE = 4
BEFORE, AFTER = range(2)  # a step's votes, around learning its label
USE_DDM, USE_CALLER = -1, -2  # in place of a verdict: whom to ask for one


class Watch(NamedTuple):
    ddm: Doubles
    warned: Doubles
    random: Words


class Pool:
    def __init__(
        self,
        layout: Layout,
        settings: Learner,
        domain: str,
        state: State | None,
        detector: Detector | None = None,
    ) -> None:
        self._trees = settings.trees
        self._growth = Growth(boosting=settings.method == "melanie-boosting")
        self._detector = detector
        self._watch = Watch(new_ddm(), np.zeros(1), new_random(settings.seed, domain))
        self._generation = state.facts["generation"] if state else 0
        self._concepts: dict[int, State] = {}
        self._build(layout, state)
        if state:
            refill(self._watch, state.arrays)
            self._concepts = {int(age): part for age, part in state.parts["frozen"].parts.items()}
        self.frozen: Mapping[int, Voter] = {
            age: ForestVoter(model) for age, model in self._concepts.items()
        }

    @property
    def pool_size(self) -> int:
        return 1 + len(self.frozen)

    def voters(self) -> dict[int, Voter]:
        """By generation. The newest follows its learning until the next drift."""
        model = forest_in_place(self.layout, self._encoder, self._forest, each_tree=True)
        model.parts["forest"].arrays = self._forest._asdict()
        return {**self.frozen, self._generation: ForestVoter(model, settled=False)}

    def blank_votes(self, steps: int) -> Floats:
        return floats(steps, 2, self._trees, len(self.layout.classes))

    def advance(
        self, steps: Steps, places: Places, start: int, stop: int, votes: Floats
    ) -> tuple[int, bool]:
        asking = USE_CALLER if self._detector else USE_DDM
        step, wrong = self._train(steps, places, start, stop, asking, votes)
        if step == stop:
            return stop, False
        verdict = ask(self._detector, wrong) if self._detector else DRIFT
        if verdict == DRIFT:
            self._freeze()
        self._train(steps, places, step, step + 1, verdict, votes)
        return step + 1, verdict == DRIFT

    def grow(self, layout: Layout) -> None:
        self._build(layout, self.state())

    def publications(self, drifted: bool) -> list[Publication]:
        age = self._generation
        models = {age - 1: self._concepts[age - 1]} if drifted else {}
        models[age] = self._model()
        return [Publication(age % POOL_SIZE, age, model) for age, model in models.items()]

    def labels_to_next_snapshot(self, labels: int, published: State) -> int:
        return min(1 + labels // 4, max(256, labels_worth(published, self.layout)))

    def state(self) -> State:
        parts = {
            "encoder": State(arrays=self._encoder._asdict()),
            "forest": State(arrays=forest_arrays(self._forest)),
            "newcomer": State(arrays=forest_arrays(self._newcomer)),
            "frozen": State(parts={str(age): part for age, part in self._concepts.items()}),
        }
        return State(
            self.layout.facts() | {"generation": self._generation}, self._watch._asdict(), parts
        )

    def _build(self, layout: Layout, state: State | None) -> None:
        saved = {name: part.arrays for name, part in state.parts.items()} if state else {}
        self.layout = layout
        self._encoder = refill(new_encoder(layout), saved.get("encoder", {}))
        self._forest = new_forest(layout, self._trees, self._growth, saved.get("forest", {}))
        self._newcomer = new_forest(layout, self._trees, self._growth, saved.get("newcomer", {}))
        self._row, self._ballot = new_row(layout), new_ballot(layout, self._trees)

    def _model(self) -> State:
        return forest_in_place(self.layout, self._encoder, self._forest, each_tree=True).copy()

    def _freeze(self) -> None:
        model = self._model()
        self._concepts[self._generation] = model
        frozen = {**self.frozen, self._generation: ForestVoter(model)}
        self._generation += 1
        for pool in self._concepts, frozen:
            pool.pop(self._generation - POOL_SIZE, None)
        self.frozen = frozen
        self._forest, self._newcomer = self._newcomer, self._forest
        if not self._watch.warned[0]:  # what it learned in an earlier false warning is stale
            clear_forest(self._forest)

    def _train(
        self, steps: Steps, places: Places, start: int, stop: int, verdict: int, votes: Floats
    ) -> tuple[int, bool]:
        models = self._encoder, self._forest, self._newcomer, self._growth, self._watch
        return _train(*models, self._row, self._ballot, places, steps, start, stop, verdict, votes)


@kernel
def _train(
    encoder: Encoder,
    forest: Forest,
    newcomer: Forest,
    growth: Growth,
    watch: Watch,
    row: Row,
    ballot: Ballot,
    places: Places,
    steps: Steps,
    start: int,
    stop: int,
    given: int,
    votes: Floats,
) -> tuple[int, bool]:
    """Stops before learning a label on which the caller must act, and says if it was missed.

    The caller then has that step taken with its verdict `given`.
    """
    encoder, forest, newcomer, watch = borrowed((encoder, forest, newcomer, watch))
    row, ballot, places, steps, votes = borrowed((row, ballot, places, steps, votes))
    for step in range(start, stop):
        label = steps.labels[step]
        if label == UNLABELLED and not len(votes):
            continue
        encode(encoder, places, steps.values, step, row)
        vote_forest(forest, row, ballot)
        if len(votes) and given < 0:
            keep_votes(ballot, votes[step, BEFORE])
        if label == UNLABELLED:
            continue
        wrong = likeliest(ballot.overall, 0, forest.moments.shape[1]) != label
        verdict = update_ddm(watch.ddm, wrong) if given == USE_DDM else given
        if given == USE_CALLER or (given == USE_DDM and verdict == DRIFT):
            return step, wrong
        if observe(encoder, places, steps.values, step, row):
            forget_restarted(forest, encoder)
        learn_forest(forest, growth, watch.random, row, ballot, label, steps.weights[step])
        if verdict == WARNING:
            if not watch.warned[0]:
                clear_forest(newcomer)
            vote_each_tree(newcomer, row, ballot)
            learn_forest(newcomer, growth, watch.random, row, ballot, label, steps.weights[step])
        watch.warned[0] = verdict == WARNING
        if len(votes):
            encode(encoder, places, steps.values, step, row)
            vote_and_keep(forest, row, ballot, votes[step, AFTER])
    return stop, False

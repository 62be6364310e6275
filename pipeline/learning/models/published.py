"""A forest as it is published, and how it then votes."""

from functools import lru_cache
from threading import get_ident

from pipeline.learning.arrays import Doubles, Floats, floats
from pipeline.learning.compile import borrowed, inlined, kernel
from pipeline.learning.layout import Layout, Names, Places
from pipeline.learning.models.ballot import VOTES, Ballot, count_votes, new_ballot, vote_each_tree
from pipeline.learning.models.bells import settle
from pipeline.learning.models.encoder import Encoder, Row, encode, new_row
from pipeline.learning.models.trees import Forest, forest_arrays
from pipeline.messages.state import State


def forest_in_place(layout: Layout, encoder: Encoder, forest: Forest, each_tree: bool) -> State:
    """A view of the part now in use. With `each_tree`, its trees vote apart."""
    parts = {
        "encoder": State(arrays=encoder._asdict()),
        "forest": State(arrays=forest_arrays(forest)),
    }
    return State(layout.facts() | {"kind": "forest", "each_tree": each_tree}, parts=parts)


class ForestVoter:
    def __init__(self, model: State, settled: bool = True) -> None:
        """Unless `settled`, the model is a view of a forest that is still learning."""
        self._layout = Layout.from_facts(model.facts)
        self.classes = self._layout.classes
        self._encoder = Encoder(**model.parts["encoder"].arrays)
        self._forest = Forest(**model.parts["forest"].arrays)
        if settled:
            bells = settle(self._forest.moments, self._encoder.scales)
            self._forest = self._forest._replace(moments=bells)
        self._settled = settled
        self._each_tree = model.facts["each_tree"]

    def vote(self, values: Doubles, columns: Names) -> Floats:
        layout, trees = self._layout, len(self._forest.trees)
        votes = floats(len(values), trees if self._each_tree else 1, len(self.classes))
        scratch = _scratch(get_ident(), layout, trees, self._settled)
        vote_rows_by_forest(
            self._encoder, self._forest, *scratch, layout.places(columns), values, votes
        )
        return votes


@lru_cache(maxsize=256)
def _scratch(thread: int, layout: Layout, trees: int, settled: bool) -> tuple[Row, Ballot]:
    return new_row(layout), new_ballot(layout, trees, False, settled)


@kernel
def vote_rows_by_forest(
    encoder: Encoder,
    forest: Forest,
    row: Row,
    ballot: Ballot,
    places: Places,
    values: Doubles,
    votes: Floats,
) -> None:
    encoder, forest, row, ballot = borrowed((encoder, forest, row, ballot))
    places, values, votes = borrowed((places, values, votes))
    for step in range(len(values)):
        encode(encoder, places, values, step, row)
        vote_and_keep(forest, row, ballot, votes[step])


@inlined
def vote_and_keep(forest: Forest, row: Row, ballot: Ballot, votes: Floats) -> None:
    vote_each_tree(forest, row, ballot)
    if len(votes) == 1:
        count_votes(forest, ballot)
    keep_votes(ballot, votes)


@inlined
def keep_votes(ballot: Ballot, votes: Floats) -> None:
    """Each tree's probabilities, or the forest's if there is room for only one row."""
    for label in range(votes.shape[1]):
        if len(votes) == 1:
            votes[0, label] = ballot.overall[0, label]
        else:
            for tree in range(len(votes)):
                votes[tree, label] = ballot.sheets[VOTES, label, tree]

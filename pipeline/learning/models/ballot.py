"""How a forest's trees vote on a row.

Each stage runs over all trees before the next begins. The trees' work then overlaps in the
processor, and the last stages take a tree a lane. Unsigned indices spare a check for negative ones.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.learning.arrays import Floats, Ints, aligned, floats, ints
from pipeline.learning.compile import inlined, subkernel
from pipeline.learning.lanes import (
    WIDTH,
    above,
    exp,
    load,
    log,
    maximum,
    padded,
    prefetch,
    splat,
    store,
    total,
)
from pipeline.learning.layout import Layout
from pipeline.learning.models.bells import log_likelihood
from pipeline.learning.models.encoder import MISSING, SAY, VALUE, Row
from pipeline.learning.models.probabilities import normalise
from pipeline.learning.models.trees import (
    ALL_SLOTS,
    BAYES_LEAD,
    CATEGORICAL_TEST,
    CLASS_WEIGHTS,
    FEATURE,
    KIND,
    LEAF,
    MISSING_SIDE,
    NEXT,
    RIGHT_WEIGHT,
    WRONG_WEIGHT,
    Forest,
)

# Tables of `Ballot.sheets`, each by class and tree.
VOTES, BAYES, MAJORITY, MATCHING, EVERYTHING = range(5)
USES_BAYES, SAY_OF_TREE = range(2)  # rows of `Ballot.trees`
# Rows of `Ballot.visits`; the last lists the trees that a stage still has work for.
NODE_REACHED, LEAF_REACHED, JUDGES = range(3)


class Ballot(NamedTuple):
    """The votes on the current row, and what learning that row will need again."""

    sheets: Floats
    trees: Floats
    visits: Ints
    answers: Floats  # what nodes may ask of the row: its numbers, then its slots; NaN if unknown
    overall: Floats  # one row: the whole forest's probabilities
    learning: bool
    settled: bool  # the forest's moments have given way to their bells


def new_ballot(layout: Layout, trees: int, learning: bool = True, settled: bool = False) -> Ballot:
    classes, width = len(layout.classes), padded(trees)
    answers = aligned(padded(len(layout.numeric)) + len(layout.categorical))
    scratch = aligned(5, classes, width), aligned(2, width), ints(3, trees)
    return Ballot(*scratch, answers, floats(1, classes), learning, settled)


@inlined
def vote_each_tree(forest: Forest, row: Row, ballot: Ballot) -> None:
    trees = len(forest.trees)
    vote_trees(forest, trees * 0, trees, row, ballot)  # a literal zero would be compiled apart


@inlined
def vote_forest(forest: Forest, row: Row, ballot: Ballot) -> None:
    vote_each_tree(forest, row, ballot)
    count_votes(forest, ballot)


@inlined
def count_votes(forest: Forest, ballot: Ballot) -> None:
    for tree in range(len(forest.trees)):
        right, wrong = forest.trees[tree, RIGHT_WEIGHT], forest.trees[tree, WRONG_WEIGHT]
        # Boosting's say is the log-odds of being right; bagging keeps no such counts.
        say = max(math.log((right + 1) / (wrong + 1)), 1e-6) if right + wrong else 1.0
        ballot.trees[SAY_OF_TREE, tree] = say
    for label in range(ballot.sheets.shape[1]):
        votes = splat(0.0)
        for start in range(0, ballot.trees.shape[1], WIDTH):
            says = load(ballot.trees, (SAY_OF_TREE, start))
            votes += says * load(ballot.sheets, (VOTES, label, start))
        ballot.overall[0, label] = total(votes)
    normalise(ballot.overall, 0, ballot.sheets.shape[1])


@subkernel
def vote_trees(forest: Forest, first: int, last: int, row: Row, ballot: Ballot) -> None:
    """Afterwards, the ballot holds nothing of use for the other trees."""
    sheets, visits = ballot.sheets, ballot.visits
    _descend(forest.nodes, forest.thresholds, first, last, row, ballot)
    # Naive Bayes is needed where it votes, and for learning also where it is only on trial.
    judges = 0
    for tree in range(first, last):
        leaf = np.uint32(forest.nodes[np.uint32(visits[NODE_REACHED, tree]), NEXT])
        uses_bayes = forest.leaves[leaf, BAYES_LEAD] >= 0
        visits[LEAF_REACHED, tree], ballot.trees[USES_BAYES, tree] = leaf, uses_bayes
        visits[JUDGES, judges] = tree
        judges += uses_bayes or ballot.learning
        for label in range(sheets.shape[1]):
            sheets[MAJORITY, label, tree] = forest.leaves[leaf, CLASS_WEIGHTS + label]
    for judge in range(judges):
        lane = np.uint32(visits[JUDGES, judge])
        leaf = np.uint32(visits[LEAF_REACHED, lane])
        for feature in range(len(row.slots)):
            prefetch(forest.tallies, (leaf, feature, row.slots[feature], 0))
            prefetch(forest.tallies, (leaf, feature, ALL_SLOTS, 0))
        for label in range(sheets.shape[1]):
            sheets[BAYES, label, lane] = log_likelihood(
                forest.moments, ballot.settled, leaf, label, row.numeric
            )
    for feature in range(len(row.slots) if judges else 0):
        if row.slots[feature] != MISSING:
            slot = np.uint32(row.slots[feature])
            for judge in range(judges):
                lane = np.uint32(visits[JUDGES, judge])
                leaf = np.uint32(visits[LEAF_REACHED, lane])
                for label in range(sheets.shape[1]):
                    sheets[MATCHING, label, lane] = forest.tallies[leaf, feature, slot, label]
                    sheets[EVERYTHING, label, lane] = forest.tallies[
                        leaf, feature, ALL_SLOTS, label
                    ]
            for start in range(first - first % WIDTH, last, WIDTH):
                _add_category_evidence(sheets, start)
    for start in range(first - first % WIDTH, last, WIDTH):
        _conclude(sheets, ballot.trees, start)


@inlined
def choice(sheets: Floats, sheet: int, tree: int) -> int:
    """One tree's likeliest class. A tie goes to the first."""
    best = 0
    for label in range(1, sheets.shape[1]):
        best = label if sheets[sheet, label, tree] > sheets[sheet, best, tree] else best
    return best


@inlined
def _descend(
    nodes: Ints, thresholds: Floats, first: int, last: int, row: Row, ballot: Ballot
) -> None:
    """All trees a level at a time and with no branch, so the processor has nothing to guess."""
    visits, answers, width = ballot.visits, ballot.answers, row.numeric.shape[1]
    for start in range(0, width, WIDTH):
        say = load(row.numeric, (SAY, start))
        store(answers, start, load(row.numeric, (VALUE, start)) * say / say)
    for feature, slot in enumerate(row.slots):
        answers[width + feature] = np.nan if slot == MISSING else slot
    walking = 0
    for tree in range(first, last):
        visits[NODE_REACHED, tree], visits[JUDGES, walking] = tree, tree
        walking += nodes[tree, KIND] != LEAF
    while walking:
        walkers, walking = walking, 0
        for walker in range(walkers):
            lane = np.uint32(visits[JUDGES, walker])
            node = np.uint32(visits[NODE_REACHED, lane])
            by_category = nodes[node, KIND] == CATEGORICAL_TEST
            answer = answers[np.uint32(nodes[node, FEATURE] + by_category * width)]
            second = (answer == thresholds[node]) & by_category
            second |= (answer > thresholds[node]) & (not by_category)
            child = nodes[node, NEXT] + second + math.isnan(answer) * nodes[node, MISSING_SIDE]
            visits[NODE_REACHED, lane], visits[JUDGES, np.uint32(walking)] = child, lane
            walking += nodes[np.uint32(child), KIND] != LEAF


@inlined
def _add_category_evidence(sheets: Floats, start: int) -> None:
    """Each class is given one more such record, among as many others as is usual in the leaf.

    A category that the leaf has never seen thus has no say.
    """
    matching = everything = splat(0.0)
    for label in range(sheets.shape[1]):
        matching += load(sheets, (MATCHING, label, start))
        everything += load(sheets, (EVERYTHING, label, start))
    usual = (everything + 1e-9) / (matching + 1e-18)
    for label in range(sheets.shape[1]):
        among = load(sheets, (EVERYTHING, label, start)) + usual
        evidence = log((load(sheets, (MATCHING, label, start)) + 1.0) / among)
        before = load(sheets, (BAYES, label, start))
        store(sheets, (BAYES, label, start), before + evidence * above(matching, 0.0))


@inlined
def _conclude(sheets: Floats, trees: Floats, start: int) -> None:
    """From log-likelihoods to naive Bayes, and to whichever has been right more often."""
    top = splat(-1e30)
    for label in range(sheets.shape[1]):
        absent = 1.0 - above(load(sheets, (MAJORITY, label, start)), 0.0)
        top = maximum(top, load(sheets, (BAYES, label, start)) - 1e30 * absent)
    uses_bayes = load(trees, (USES_BAYES, start))
    whole = splat(1e-30)
    for label in range(sheets.shape[1]):
        majority = load(sheets, (MAJORITY, label, start))
        bayes = majority * exp(load(sheets, (BAYES, label, start)) - top)
        vote = uses_bayes * bayes + (1.0 - uses_bayes) * majority
        store(sheets, (BAYES, label, start), bayes)
        store(sheets, (VOTES, label, start), vote)
        whole += vote
    for label in range(sheets.shape[1]):
        store(sheets, (VOTES, label, start), load(sheets, (VOTES, label, start)) / whole)

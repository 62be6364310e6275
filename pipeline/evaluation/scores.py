"""How well a target is predicted, beside its own models alone and two baselines.

Every prediction is the one made when the record came, so the real label delay applies to all four.
"""

import numpy as np

from pipeline.learning.arrays import Doubles, Floats, Ints, overlay
from pipeline.learning.compile import brief
from pipeline.learning.layout import ABSENT, Names, positions, union
from pipeline.learning.models.probabilities import odds_place
from pipeline.messages.predictions import NO_CHANGE, PREDICTORS, Predictions
from pipeline.settings.config import Config

RANK_BINS = 2048
RARE_CLASS_PATIENCE = 20  # a window must hold many labels before it holds a few positives
Table = dict[str, dict[str, float]]


class Scores:
    """With a `window`, older labels fade so that about that many count. Targets may be merged."""

    def __init__(self, config: Config, window: int | None = None) -> None:
        self._positive = config.labels.positive
        patience = 1 if self._positive is None else RARE_CLASS_PATIENCE
        self._fading = 1 - 1 / (window * patience) if window else 1.0
        self.labels = 0
        self.classes: Names = ()
        self.confusion = np.zeros((len(PREDICTORS), 0, 0))  # predictor, label, prediction
        self._squared_errors = np.zeros(2)
        self._ranks = np.zeros((2, 2, 0 if self._positive is None else RANK_BINS))

    def update(self, predictions: Predictions) -> None:
        outcomes, count = predictions.outcomes, len(predictions.outcomes.labels)
        if not count:
            return
        self.labels += count
        self._adopt(predictions.classes)
        _add(
            (self.confusion, self._squared_errors, self._ranks),
            (outcomes.labels, outcomes.weights, outcomes.predicted, outcomes.probabilities),
            positions(predictions.classes, self.classes),
            ABSENT if self._positive is None else predictions.classes.index(self._positive),
            self._fading,
        )

    def table(self) -> Table:
        """Scores by predictor. One that the labels do not define is left out, never zero."""
        if not self.labels:
            return {}
        with np.errstate(invalid="ignore", divide="ignore"):
            rows = [self._row(predictor) for predictor in range(len(PREDICTORS))]
        return {
            predictor: {name: float(value) for name, value in row.items() if np.isfinite(value)}
            for predictor, row in zip(PREDICTORS, rows, strict=True)
        }

    def _adopt(self, classes: Names) -> None:
        self.classes = union(self.classes, classes)
        size = len(self.classes)
        if size > self.confusion.shape[1]:
            self.confusion = overlay(np.zeros((len(PREDICTORS), size, size)), self.confusion)

    def _row(self, predictor: int) -> dict[str, float]:
        confusion = self.confusion[predictor]
        whole, actual = confusion.sum(), confusion.sum(axis=1)
        accuracy = confusion.trace() / whole
        probabilistic = predictor < len(self._squared_errors)
        row = {
            "accuracy": accuracy,
            "balanced_accuracy": (confusion.diagonal() / actual)[actual > 0].mean(),
            "brier": self._squared_errors[predictor] / whole if probabilistic else 2 - 2 * accuracy,
            "kappa": _beyond(accuracy, actual @ confusion.sum(axis=0) / whole**2),
            "kappa_temporal": _beyond(accuracy, self.confusion[NO_CHANGE].trace() / whole),
        }
        if self._positive is not None:
            row |= _detection(confusion, self.classes.index(self._positive))
            if probabilistic:
                row |= _ranking(*self._ranks[predictor, :, ::-1])
        return row


@brief
def _add(
    sums: tuple[Doubles, Doubles, Doubles],
    outcomes: tuple[Ints, Floats, Ints, Floats],
    places: Ints,
    positive: int,
    fading: float,
) -> None:
    confusion, squared_errors, ranks = sums
    labels, weights, predicted, probabilities = outcomes
    kept = fading ** len(labels)
    for cells in confusion.ravel(), squared_errors, ranks.ravel():
        for cell in range(len(cells) if kept < 1 else 0):
            cells[cell] *= kept
    recency = 1.0
    for row in range(len(labels) - 1, -1, -1):
        label, weight = labels[row], weights[row] * recency
        recency *= fading
        for predictor in range(len(confusion)):
            confusion[predictor, places[label], places[predicted[row, predictor]]] += weight
        for predictor in range(len(squared_errors)):
            for other in range(len(places)):
                error = (other == label) - np.float64(probabilities[row, predictor, other])
                squared_errors[predictor] += weight * error * error
            if positive != ABSENT:
                place = odds_place(np.float64(probabilities[row, predictor, positive]))
                ranks[predictor, int(label == positive), int(place * RANK_BINS)] += weight


def _beyond(accuracy: float, baseline: float) -> float:
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 - 1e-12 else np.nan


def _detection(confusion: Doubles, positive: int) -> dict[str, float]:
    caught, positives = confusion[positive, positive], confusion[positive].sum()
    false_alerts = confusion[:, positive].sum() - caught
    recall = caught / positives
    specificity = 1 - false_alerts / (confusion.sum() - positives)
    return {"recall": recall, "g_mean": np.sqrt(recall * specificity)}


def _ranking(negatives: Doubles, positives: Doubles) -> dict[str, float]:
    """From counts by falling score. PR-AUC is average precision."""
    caught, alerts = positives.cumsum(), (positives + negatives).cumsum()
    precision = np.divide(caught, alerts, out=np.zeros_like(caught), where=alerts > 0)
    return {
        "roc_auc": negatives @ (caught - positives / 2) / (caught[-1] * negatives.sum()),
        "pr_auc": positives @ precision / caught[-1],
    }

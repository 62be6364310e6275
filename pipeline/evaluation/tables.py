"""A run's results as rows of text, for the terminal and for the page alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.evaluation.cold_start import JOINS_AFTER, SCORED_RECORDS, Finding
from pipeline.evaluation.report import Account, Report
from pipeline.evaluation.timeline import OTHERS, OWN
from pipeline.messages.predictions import PREDICTORS
from pipeline.settings.config import Config

PREDICTOR_NAMES = dict(
    zip(PREDICTORS, ("Riverhead", "Own models", "Majority", "No change"), strict=True)
)
_SCORE_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "kappa": "Kappa",
    "brier": "Brier",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "recall": "Recall",
    "g_mean": "G-mean",
}
_PERCENTAGES = ("accuracy", "balanced_accuracy", "recall")
ABSENT = "-"


class Table(NamedTuple):
    """The first column holds names, as does the last if it lists sources. The rest are figures."""

    caption: str
    header: Sequence[str]
    rows: list[list[str]]
    lists_sources: bool = False


def headline(config: Config) -> str:
    return "accuracy" if config.labels.positive is None else "roc_auc"


def score_text(score: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return ABSENT
    return f"{value:{sign}z.1%}" if score in _PERCENTAGES else f"{value:{sign}z.3f}"


def targets_table(report: Report) -> Table:
    score, accounts = headline(report.config), report.accounts()
    predictors = PREDICTORS if score == "accuracy" else PREDICTORS[:2]
    rows = []
    for account in accounts:
        table = account.scores.table()
        counts = (
            f"{count:,}" for count in (account.records, account.scores.labels, account.drifts)
        )
        scores = (score_text(score, table.get(name, {}).get(score)) for name in predictors)
        rows.append([account.name, *counts, *scores, _leaders(account.timeline.shares())])
    caption = f"{_SCORE_NAMES[score]} by target"
    if len(accounts) < len(report.targets) + (len(accounts) > 1):
        caption += f" (the first {len(accounts) - 1} of {len(report.targets):,})"
    names = map(PREDICTOR_NAMES.__getitem__, predictors)
    header = ["Target", "Records", "Labels", "Drifts", *names, "Leading sources"]
    return Table(caption, header, rows, lists_sources=True)


def scores_table(account: Account) -> Table:
    table = account.scores.table()
    scores = [score for score in _SCORE_NAMES if any(score in row for row in table.values())]
    rows = [
        [PREDICTOR_NAMES[predictor], *(score_text(score, row.get(score)) for score in scores)]
        for predictor, row in table.items()
    ]
    return Table(f"Scores of {account.name}", ["", *map(_SCORE_NAMES.__getitem__, scores)], rows)


def cold_start_table(findings: list[Finding], config: Config) -> Table:
    score = headline(config)
    rows = []
    for name, labels, gain, shares in findings:
        figures = [ABSENT] * 4 + ["too few labels"]
        if gain is not None:
            changes = (gain.difference, gain.low, gain.high)
            change, low, high = (score_text(score, v, "+").removesuffix("%") for v in changes)
            levels = score_text(score, gain.helped), score_text(score, gain.alone)
            figures = [*levels, change, f"{low} to {high}", gain.verdict]
        rows.append([name, f"{labels:,}", *figures, _leaders(shares)])
    caption = (
        f"Cold start: {_SCORE_NAMES[score]} over each target's first {SCORED_RECORDS:,} records, "
        f"when it joins {JOINS_AFTER:.0%} into its history"
    )
    header = ["Target", "Labels", "With sources", "Alone", "Gain", "95% interval", "Transfer"]
    return Table(caption, [*header, "Carried by"], rows, lists_sources=True)


def _leaders(shares: Mapping[str, float]) -> str:
    sources = [
        (n, share) for n, share in shares.items() if n not in (OWN, OTHERS) and share >= 0.005
    ]
    return ", ".join(f"{name} {share:.0%}" for name, share in sources[:3]) or ABSENT

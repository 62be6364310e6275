"""Compiles the kernels, or loads them from the cache, by running a few rows through them."""

import msgspec
import numpy as np

from pipeline.evaluation.driver import Driver
from pipeline.evaluation.report import Report
from pipeline.messages.batch import LIVE, LIVE_NUMBER, Batch
from pipeline.settings.config import Config

ROWS = 80


def warm_up(config: Config) -> None:
    toy = Config(
        classes=("no", "yes"),
        features={"x": "numeric"},
        learner=msgspec.structs.replace(config.learner, sources=True),
    )
    driver, report = Driver(toy), Report(toy)
    for domain in "source", "target":
        report.add(driver.process([_drifting_batch(domain)]))


def _drifting_batch(domain: str) -> Batch:
    return Batch(
        domain=domain,
        run=LIVE,
        numbers=np.full(ROWS, LIVE_NUMBER),
        ids=[""] * ROWS,
        times=np.zeros(ROWS, np.int64),
        is_record=np.ones(ROWS, np.bool_),
        labels=(np.arange(ROWS) > ROWS // 2).astype(np.int32),
        classes=("no", "yes"),
        values=np.zeros((ROWS, 1)),
    )

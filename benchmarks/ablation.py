"""What each of `auto`'s experts is worth, and what it costs.

python -m benchmarks.ablation
"""

import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import polars as pl
from river.datasets.synth import Agrawal

from benchmarks.peers_data import markdown_table, new_parser
from benchmarks.trials import brier, error, predicted, read
from pipeline.cli.evaluate import read_stream
from pipeline.cli.options import config_for
from pipeline.evaluation.driver import RUN, Driver
from pipeline.learning.auto import blend, experts, pooled_experts
from pipeline.learning.auto.mixer import AutoMixer
from pipeline.learning.auto.shortlist import Shortlist

LONGEST_TARGET = 14_000  # leaves out the three slowest scenarios


def _recipe(module, **changes):
    return [patch.object(module, "RECIPE", module.RECIPE._replace(**changes))]


def _no_replays(module):
    return _recipe(module, pace=module.RECIPE.pace._replace(replays=0, early_replays=0.0))


# Its columns of the sheet, and what takes away nearly all of its work.
EXPERTS = {
    "Own lifelong forest": ([experts.LIFELONG_FOREST], _recipe(experts, trees=1)),
    "Own recent forest": ([experts.RECENT_FOREST], [patch.object(experts, "RECENT_TREES", 1)]),
    "Both own forests": ([experts.LIFELONG_FOREST, experts.RECENT_FOREST], []),
    "Own network": ([experts.NETWORK], _no_replays(experts)),
    "Own label trends": ([experts.QUICK_TREND, experts.SLOW_TREND], []),
    "Pooled network": ([blend.POOLED_NETWORK], _no_replays(pooled_experts)),
    "Pooled forest": ([blend.POOLED_FOREST], _recipe(pooled_experts, trees=1)),
    "Fleet's label trends": ([blend.FLEET_TRENDS, blend.FLEET_TRENDS + 1], []),
    "Tilted pooled votes": ([blend.TILTED, blend.TILTED + 1], []),
    "Sources' networks": (
        list(range(blend.SEATED, blend.MIXERS)),
        [patch.object(Shortlist, "_candidates", lambda *_: {})],
    ),
}


def silenced(columns):
    gather = AutoMixer._gather

    def without(*arguments):
        sheets = gather(*arguments)
        sheets[:, :, columns] = 0
        return sheets

    return patch.object(AutoMixer, "_gather", without)


def ruled(function):
    """Agrawal's loan rules, for a source of 10,000 rows and then a target of 3,000."""
    rows = [x | {"label": str(y)} for x, y in Agrawal(function, seed=function).take(13_000)]
    return pl.DataFrame(rows).with_columns(
        domain=pl.Series(["source"] * 10_000 + ["target"] * 3_000)
    )


def scores(suites):
    """Mean error and Brier score of each suite."""
    means = []
    for scenarios in suites:
        runs = [predicted(table, target) for table, target in scenarios]
        means += [np.mean(list(map(error, runs))), np.mean(list(map(brier, runs)))]
    return np.array(means)


def microseconds(chunks, config, rows, patches):
    with ExitStack() as stack:
        for one in patches:
            stack.enter_context(one)
        seconds = []
        for _ in range(5):
            driver, began = Driver(config), time.process_time()
            for batches in chunks:
                driver.process(batches)
            seconds.append(time.process_time() - began)
    return 1e6 * min(seconds) / rows


def main():
    data = new_parser(__doc__).parse_args().data
    listed = pl.read_csv(data / "peers.csv").select("suite", "scenario", "target").unique()
    suites = {"paper": [], "fleet": [], "rules": [(ruled(n), "target") for n in range(1, 6)]}
    for suite, name, target in sorted(listed.iter_rows()):
        table = read(data / suite / f"{name}.csv.gz")
        if (table["domain"] == target).sum() <= LONGEST_TARGET:
            suites[suite].append((table, target))
    timed = [data / "fleet/flights-2.csv.gz"]
    config = config_for(timed, all_targets=True)
    stream = read_stream(timed, config)
    job = [chunk.batches(RUN) for chunk in stream], config, stream.records.total()
    whole, cost = scores(suites.values()), microseconds(*job, [])
    lines = [["Nothing", *(f"{score:.3f}" for score in whole), f"{cost:.1f}"]]
    for name, (columns, patches) in EXPERTS.items():
        with silenced(columns):
            changes = scores(suites.values()) - whole
        saved = f"{microseconds(*job, patches) - cost:+.1f}" if patches else ""
        lines.append([name, *(f"{change:+.4f}" for change in changes), saved])
    headings = [f"{suite} {score}" for suite in suites for score in ("error", "Brier")]
    print({suite: len(scenarios) for suite, scenarios in suites.items()})
    print(markdown_table(["Without", *headings, "Microseconds a row"], lines))


if __name__ == "__main__":
    main()

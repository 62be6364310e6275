import json
from datetime import UTC, datetime, timedelta

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.messages.predictions import SOURCES_SHOWN, Predictions, encode_predictions
from pipeline.messages.values import EARLIEST, LATEST

TEXTS = st.text(st.sampled_from('a%b"\\,\n{é東'), max_size=5)
NAMES = st.lists(TEXTS, min_size=1, max_size=8, unique=True).map(tuple)
TIMES = st.tuples(st.integers(EARLIEST, LATEST), st.sampled_from([1, 10**3, 10**6])).map(
    lambda pair: pair[0] // pair[1] * pair[1]
)


def plainly(predictions, row):
    micros = int(predictions.times[row])
    precision = (
        "microseconds" if micros % 10**3 else "milliseconds" if micros % 10**6 else "seconds"
    )
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros)
    shares = [int(float(share) * 1000 + 1e-3) / 1000 for share in predictions.shares[row]]
    largest = sorted(zip(predictions.sources, shares, strict=True), key=lambda pair: -pair[1])
    return {
        "target": predictions.target,
        "id": predictions.ids[row],
        "time": time.isoformat(timespec=precision).replace("+00:00", "Z"),
        "prediction": (*predictions.classes, None)[predictions.predicted[row]],
        "probabilities": dict(
            zip(predictions.classes, predictions.probabilities[row], strict=True)
        ),
        "sources": {name: share for name, share in largest[:SOURCES_SHOWN] if share},
    }


@settings(derandomize=True, deadline=None)
@given(
    TEXTS,
    NAMES | st.just(()),
    NAMES,
    st.lists(st.tuples(TEXTS, TIMES), max_size=4),
    st.integers(0, 99),
)
def test_any_text_and_time_give_the_json_that_plain_code_gives(
    target, classes, sources, records, seed
):
    random, count = np.random.default_rng(seed), len(records)
    predictions = Predictions(
        target=target,
        classes=classes,
        ids=[name for name, _ in records],
        times=np.array([time for _, time in records], np.int64),
        numbers=np.arange(count),
        predicted=random.integers(max(len(classes), 1), size=count, dtype=np.int32),
        probabilities=random.random((count, len(classes))) ** 20,
        sources=sources,
        shares=random.dirichlet([0.2] * len(sources), count).astype(np.float32),
        outcomes=None,
    )
    found = [json.dumps(json.loads(line)) for line in encode_predictions(predictions)]
    assert found == [json.dumps(plainly(predictions, row)) for row in range(count)]

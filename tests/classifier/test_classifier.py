import doctest
import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from river import checks, datasets, drift, evaluate, metrics, preprocessing

from pipeline.classifier import Classifier, estimator
from tests.learning.streams import METHODS, blobs, interleaved, run

every_method = pytest.mark.parametrize("method", METHODS)


def prequential(model, messages):
    said = []
    for message in messages:
        said.append(model.predict_proba_one(message.features, domain=message.domain))
        model.learn_one(message.features, message.label, domain=message.domain)
    return said


def two_domains(count=150):
    return interleaved(blobs("target", count, 0), blobs("source", count, 1))


@pytest.mark.parametrize("method", METHODS[:2])
def test_it_passes_rivers_checks(method):
    checks.check_estimator(Classifier(method))


def test_its_docstring_runs():
    assert doctest.testmod(estimator) == (0, 3)


@every_method
def test_it_says_that_it_compiles_only_when_nothing_is_cached(
    method, monkeypatch, tmp_path, caplog
):
    prequential(Classifier(method), two_domains(20))
    caplog.clear()
    prequential(Classifier(method), two_domains(20))
    assert caplog.messages == []
    monkeypatch.setattr("pipeline.learning.compile.CACHE_FOLDER", tmp_path)
    prequential(Classifier(method), two_domains(20))
    assert [message.split(".")[0] for message in caplog.messages] == ["Compiling the learners"]


def test_it_works_in_a_river_pipeline():
    model = preprocessing.StandardScaler() | Classifier()
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.88
    )


def test_a_pipeline_passes_the_domain_on():
    model = preprocessing.StandardScaler() | Classifier(sources=False)
    for message in blobs("up", 60, 0, gap=9) + blobs("down", 60, 1, True, gap=9):
        model.learn_one({"x": message.features["x"]}, message.label, domain=message.domain)
    assert [model.predict_one({"x": 9}, domain=name) for name in ("up", "down")] == ["b", "a"]


@pytest.mark.parametrize(("method", "tolerance"), [("melanie-bagging", 1e-9), ("auto", 0.02)])
def test_it_predicts_as_the_pipeline_does(method, tolerance):
    """`auto` differs a little: here a new class joins before its first record is scored."""
    messages = blobs("target", 300, 0)
    ours = prequential(Classifier(method, sources=False), messages)
    theirs = list(run(messages, classes=(), method=method, sources=False).said.values())
    gaps = [abs(one["a"] - other["a"]) for one, other in zip(ours[9:], theirs[9:], strict=True)]
    assert np.mean(gaps) < tolerance


@every_method
def test_a_new_domain_borrows_from_the_right_sources(method):
    model = Classifier(method)
    for index in range(12):
        prequential(model, blobs(f"source {index}", 100, index, flipped=index != 7, gap=6))
    messages = blobs("target", 80, 99, gap=6)
    assert model.predict_one({"x": 0}, domain="target") == "b"
    right = [said[m.label] for said, m in zip(prequential(model, messages), messages, strict=True)]
    assert np.mean(right[40:]) > 0.9


@every_method
def test_predicting_changes_nothing(method):
    asked, unasked = Classifier(method), Classifier(method)
    for message in two_domains():
        for domain in "target", "stranger":
            asked.predict_proba_one(message.features | {"unknown": 1}, domain=domain)
        for model in asked, unasked:
            model.learn_one(message.features, message.label, domain=message.domain)
    later = blobs("target", 20, 5) + blobs("stranger", 20, 6)
    assert prequential(asked, later) == prequential(unasked, later)


@every_method
def test_a_saved_model_goes_on_as_if_nothing_had_happened(method, tmp_path):
    messages, model = two_domains(), Classifier(method, seed=3)
    prequential(model, messages[:200])
    model.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model")
    assert prequential(loaded, messages[200:]) == prequential(model, messages[200:])


def test_another_file_is_refused(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(Classifier()))
    with pytest.raises(ValueError, match="not a saved Riverhead classifier"):
        Classifier.load(tmp_path / "model")


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("detector", [drift.ADWIN(), drift.binary.HDDMA(), drift.binary.EDDM()])
def test_rivers_detectors_can_watch_for_drift(method, detector):
    messages = blobs("a", 600, 0) + blobs("a", 300, 1, True)

    def late_errors(watching):
        said = prequential(Classifier(method, drift_detector=watching), messages)
        return sum(1 - p[m.label] for p, m in zip(said[650:], messages[650:], strict=True))

    assert late_errors(detector) < late_errors(drift.NoDrift())


def test_rivers_ddm_gives_what_the_built_in_one_gives():
    messages = blobs("a", 300, 0) + blobs("a", 200, 1, True)
    built_in = prequential(Classifier("melanie-bagging"), messages)
    outside = Classifier("melanie-bagging", drift_detector=drift.binary.DDM())
    assert prequential(outside, messages) == built_in


def test_a_saved_detector_must_be_given_again(tmp_path):
    Classifier(drift_detector=drift.ADWIN()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"drift_detector=ADWIN\(\)"):
        Classifier.load(tmp_path / "model")
    assert Classifier.load(tmp_path / "model", drift.ADWIN()).drift_detector is not None


def test_frames_may_name_a_domain_a_row():
    messages = two_domains()
    frame = pl.DataFrame([message.features for message in messages])
    domains = [message.domain for message in messages]
    many, one = Classifier(), Classifier()
    many.learn_many(frame, pl.Series([message.label for message in messages]), domain=domains)
    prequential(one, messages)
    expected = [one.predict_proba_one(m.features, domain=m.domain) for m in messages]
    assert many.predict_proba_many(frame, domain=domains).to_dicts() == expected


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [({"x": "text"}, 1, "'x' has been numeric"), ({"x": 1}, None, "label"), ({}, np.nan, "label")],
)
def test_a_bad_row_is_refused_and_nothing_is_lost(x, y, reason):
    model = Classifier()
    model.learn_one({"x": 1}, 1)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=reason):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_model_saved_in_format_1_still_opens(method, tmp_path):
    """It has learned two domains with opposite classes. Never write the fixture again."""
    fixture = Path(__file__).parent / "fixtures" / f"format-1-{method}.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(fixture.read_bytes()))
    model = Classifier.load(tmp_path / "model")
    messages = blobs("up", 10, 7, gap=6) + blobs("down", 10, 8, True, gap=6)
    said = prequential(model, messages)
    assert min(p[message.label] for p, message in zip(said, messages, strict=True)) > 0.7


def test_a_model_of_the_first_release_says_what_it_said_then(tmp_path):
    """It has sparse arrays. Never write the fixture again."""
    fixture = Path(__file__).parent / "fixtures" / "format-1-sparse.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(fixture.read_bytes()))
    model = Classifier.load(tmp_path / "model")
    rows = [{"x": x, "y": 0, "colour": "red"} for x in (1, 1.5, 2)]
    said = [model.predict_proba_one(x, domain=name)["a"] for name in ("up", "down") for x in rows]
    assert said == pytest.approx([0.90258, 0.7621, 0.35807, 0.05583, 0.21634, 0.639], abs=2e-5)


@pytest.mark.parametrize("method", METHODS[:2])
def test_models_made_in_one_thread_can_learn_at_once_in_others(method):
    messages = two_domains(1_500)
    models = [Classifier(method) for _ in range(3)]
    for model in models:
        prequential(model, messages[:100])
    expected = prequential(models.pop(), messages[100:])
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(prequential, models, [messages[100:]] * 2)) == [expected] * 2

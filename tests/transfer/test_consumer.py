"""`riverhead transfer` on a real broker, and `evaluate --transfer`."""

import json

import msgspec
import numpy as np
import psutil
import pytest
from msgspec import structs

from benchmarks.rig import Rig
from pipeline.cli.app import run
from pipeline.evaluation.driver import Driver
from pipeline.messages.predictions import TRANSFER_NAME
from pipeline.settings.config import Config
from pipeline.settings.fleet import Fleet
from pipeline.settings.template import write_config
from pipeline.streaming.snapshots import Cover, snapshots_spec
from pipeline.transfer import opener
from tests.transfer.domains import QUICK, SCHEMA, bars, batch_of, blobs

SHAPE = (8, 8)
PICTURES = bars("target", 400, SHAPE)


def picture_config(prefix):
    return Config(
        prefix=prefix,
        domains=("source", "target"),
        targets=("target",),
        classes=PICTURES.classes,
        features=PICTURES.schema.features,
        fleet=Fleet(partitions=1),
        transfer=structs.replace(QUICK, side=8, growth=0),
    )


def send(rig, domain, rows, late=False, key=None):
    """To the domain's own topic, or with a key to the fleet's."""
    topics, producer = rig.layout.topics, rig.cluster.producer()
    topic = topics.fleet if key else topics.domains[domain.name]
    for row in rows:
        record = {"id": str(row), "features": {"picture": domain.values[row].tolist()}}
        label = {"id": str(row), "label": domain.classes[domain.labels[row]]}
        for message in (record, label) if late else (record | label,):
            producer.produce(topic, json.dumps(message), key)
    producer.produce(topic, b"not JSON", key)
    assert producer.flush(30) == 0


def models(rig):
    messages = rig.committed(snapshots_spec(rig.layout.topics).name)
    covers = (msgspec.json.decode(m.headers()[0][1], type=Cover) for m in messages if m.headers())
    editions = (cover.edition for cover in covers)
    return [(e.member.domain, e.version) for e in editions if e.member.role == "transfer"]


def test_no_label_is_lost_or_learned_twice_through_a_stop_and_kills(tmp_path, bootstrap, prefix):
    with Rig(tmp_path, bootstrap, picture_config(prefix)) as rig:
        send(rig, bars("source", 200, SHAPE, seed=1), range(200))
        send(rig, PICTURES, range(60), late=True)
        first = rig.start_worker("transfer")
        rig.wait_until(lambda: first.total("transfer_models_total") == 1)
        [verdict] = first.samples("transfer_source_verdict")
        assert verdict.labels == {"domain": "target", "source": "source", "verdict": "accepted"}
        assert first.get("/readyz") and first.get("/healthz")

        second = rig.start_worker("transfer")
        rig.wait_until(lambda: second.get("/readyz"))
        assert first.total("transfer_active") + second.total("transfer_active") == 1
        rig.stop(first)
        send(rig, PICTURES, range(60, 120))
        rig.wait_until(lambda: second.total("transfer_models_total") == 1)
        assert second.total("transfer_messages_total") == 61  # the rest came from the checkpoint

        # Killed with one model published since the checkpoint, and another in training.
        [trainer] = [
            child
            for child in psutil.Process(second.pid).children()
            if "--multiprocessing-fork" in child.cmdline()
        ]
        trainer.suspend()
        send(rig, PICTURES, range(50), key="newcomer")
        rig.wait_until(lambda: second.total("transfer_training") == 1)
        send(rig, PICTURES, range(120, 130))
        rig.wait_until(lambda: second.total("transfer_labels") == 380)  # it polls meanwhile
        rig.kill(second)
        trainer.kill()

        third = rig.start_worker("transfer")
        rig.wait_until(lambda: third.total("transfer_models_total") == 1)
        assert third.total("transfer_labels") == 380
        assert third.total("transfer_training") == third.total("transfer_lag_records") == 0
        assert models(rig) == [("target", 1), ("target", 2), ("newcomer", 3)]


def test_a_worker_weighs_the_published_model(tmp_path, bootstrap, prefix):
    with Rig(tmp_path, bootstrap, picture_config(prefix)) as rig:
        consumer = rig.start_worker("transfer")
        send(rig, PICTURES, range(60))
        rig.start()
        rig.wait_until(lambda: consumer.total("transfer_models_total") == 1)
        rig.stop(consumer)
        send(rig, PICTURES, range(60, 400))
        predictions = rig.predictions(400)
    assert not any(TRANSFER_NAME in one["sources"] for one in predictions[:50])
    assert predictions[-1]["sources"][TRANSFER_NAME] > 0.05


def test_evaluate_gives_the_same_predictions_in_any_chunks_and_uses_no_model_early():
    settings = structs.replace(QUICK, min_labels=60)
    domains = ("source", "target")
    config = Config(
        targets=("target",), domains=domains, features=SCHEMA.features, transfer=settings
    )
    source = batch_of(blobs("source", 150, seed=1), range(0, 300, 2))
    target = batch_of(blobs("target", 150), range(1, 300, 2))

    def probabilities(size, transfer):
        driver = Driver(config, transfer)
        chunks = ([source[n : n + size], target[n : n + size]] for n in range(0, 150, size))
        parts = [part for chunk in chunks for part in driver.process(chunk).predictions]
        return np.concatenate([part.probabilities.max(axis=1) for part in parts])

    whole, without = probabilities(150, True), probabilities(150, False)
    np.testing.assert_allclose(probabilities(13, True), whole, atol=1e-9)
    np.testing.assert_array_equal(whole[:60], without[:60])
    assert np.abs(whole[60:] - without[60:]).max() > 0.01


@pytest.mark.parametrize(
    "command", [["transfer", "--bootstrap", "127.0.0.1:1"], ["evaluate", "rows.csv", "--transfer"]]
)
def test_without_torch_one_line_says_how_to_get_it(command, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(opener, "find_spec", lambda name: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n")
    write_config(picture_config("unused"), tmp_path / "riverhead.toml")
    assert run([*command, "--config", "riverhead.toml"]) == 1
    assert "pip install '.[transfer]'" in capsys.readouterr().err

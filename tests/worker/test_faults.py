"""A few seeded cases of `python -m benchmarks.faults`, on a broker that may be restarted."""

import pytest

from benchmarks.faults import run_campaign
from benchmarks.rig import Rig
from benchmarks.samples import sample_config
from pipeline.streaming.broker import Broker


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


def test_a_replay_equals_evaluate_through_faults(broker, tmp_path):
    faults = ["kill", "pause_until_replaced", "restart_broker", "join_and_leave"]
    wrong, count, _ = run_campaign(tmp_path, broker, faults, seed=0)
    assert count > 1_000
    assert wrong == []


def test_a_worker_that_has_lost_its_group_is_unhealthy_and_can_still_be_stopped(broker, tmp_path):
    with Rig(tmp_path, broker.address, sample_config("a")) as rig:
        (worker,) = rig.start()
        assert worker.get("/healthz")
        broker.kill()
        rig.wait_until(lambda: not worker.get("/healthz"))
        assert worker.get("/metrics") and not worker.get("/readyz")
        rig.stop(worker)
        broker.start()

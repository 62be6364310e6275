import json
import signal

import psutil

from benchmarks.samples import differences


def predictions(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_demo_reads_what_evaluate_gives_and_leaves_only_its_results(riverhead, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    riverhead.run("generate", "gaussian", "abrupt", "rows.csv", "--class-size", 50)
    common = ["rows.csv", "--target", "target", "--seed", 3, "--predictions"]
    demo = riverhead.run(
        "demo", *common, "demo.jsonl", "--no-transfer", env={"TMPDIR": str(scratch)}
    )
    riverhead.run("evaluate", *common, "evaluate.jsonl")
    found = predictions(tmp_path / "demo.jsonl")
    assert len(found) == 200
    assert differences(found, predictions(tmp_path / "evaluate.jsonl")) == []
    assert "Read 200 predictions from Kafka; 200 equal" in demo.stdout
    assert "Cold start" in demo.stdout
    assert "<html" in (tmp_path / "riverhead-report.html").read_text()
    assert list(scratch.iterdir()) == []


def test_ctrl_c_leaves_no_process_and_no_file(riverhead, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    demo = riverhead.start("demo", env={"TMPDIR": str(scratch)})
    demo.wait_until(lambda: "Starting a worker" in demo.output)

    def with_worker():
        children = psutil.Process(demo.pid).children(recursive=True)
        return children if len(children) >= 4 else None  # Kafka, a worker and their guardians

    children = demo.wait_until(with_worker)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) != 0
    assert "Traceback" not in demo.output
    assert [child for child in children if child.is_running()] == []
    assert list(scratch.iterdir()) == []

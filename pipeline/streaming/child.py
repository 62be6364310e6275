"""Child processes that cannot outlive us, even when we are killed outright.

A small guardian (this file, run as a script) stands between us and the child. It holds the far end
of a pipe that the system closes when we die, and then it kills the child.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path


class Child:
    """It has a session of its own, so Ctrl-C reaches only us and we stop things in order."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        with log.open("wb") as output:
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._guardian.poll() is None

    def log_lines(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()

    def stop(self, grace_seconds: float = 30) -> None:
        """Send SIGTERM, and kill the child if it takes longer than that to end."""
        self._guardian.terminate()
        try:
            self._guardian.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        assert self._guardian.stdin
        self._guardian.stdin.close()  # as our death would
        self._guardian.wait()


def _guard(command: list[str]) -> int:
    started: list[subprocess.Popen[bytes]] = []

    def pass_on(*_: object) -> None:
        for process in started:
            process.terminate()

    def kill_when_orphaned() -> None:
        os.read(sys.stdin.fileno(), 1)
        started[0].kill()

    signal.signal(signal.SIGTERM, pass_on)
    started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
    threading.Thread(target=kill_when_orphaned, daemon=True).start()
    return started[0].wait()


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1:]))

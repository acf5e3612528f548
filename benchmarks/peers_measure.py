"""Run one command, and print its figures: peers_measure.py CAP_IN_CPU_SECONDS COMMAND...

It is a process of its own because a child's peak memory starts from its parent's.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil


def measure(
    command: list[object], cwd: Path, cap: float = 3600, **environment: object
) -> dict[str, Any]:
    """`seconds`, `cpu_seconds`, `peak_gb` of the largest process, and `failure` if it failed."""
    result = subprocess.run(
        [sys.executable, __file__, str(cap), *map(str, command)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout)


def cpu_seconds(pid: int) -> float:
    """What a process and all below it, running or finished, have used so far."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


if __name__ == "__main__":
    cap, start = float(sys.argv[1]), time.perf_counter()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(sys.argv[2:], stdout=log, stderr=log, process_group=0)
        while process.returncode is None:
            if cpu_seconds(process.pid) > cap:
                os.killpg(process.pid, signal.SIGKILL)
                sys.exit(print(json.dumps({"failure": f"over {cap:.0f}"})))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures: dict[str, object] = {
            "seconds": round(time.perf_counter() - start, 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_gb": round(usage.ru_maxrss / 2**20, 2),
        }
        if code := process.returncode:
            log.seek(0)
            figures["failure"] = f"exit {code}: {log.read().strip().splitlines()[-1][:200]}"
    print(json.dumps(figures))

"""Run one command under a time cap, and print its figures: peers_measure.py SECONDS COMMAND...

It is a process of its own because a child's peak memory starts from its parent's.
"""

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


if __name__ == "__main__":
    cap, start = float(sys.argv[1]), time.perf_counter()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(sys.argv[2:], stdout=log, stderr=log, process_group=0)
        try:
            code = process.wait(cap)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            sys.exit(print(json.dumps({"seconds": round(cap), "failure": "time cap"})))
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures: dict[str, object] = {
            "seconds": round(time.perf_counter() - start, 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_gb": round(usage.ru_maxrss / 2**20, 2),
        }
        if code:
            log.seek(0)
            figures["failure"] = f"exit {code}: {log.read().strip().splitlines()[-1][:200]}"
    print(json.dumps(figures))

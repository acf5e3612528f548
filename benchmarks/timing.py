"""Time whole commands, and record the figures with the hardware."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

GRIMM = [sys.executable, "-m", "grimm"]
RESULTS = Path(__file__).with_name("results")


def timed(
    command: list[object], cwd: Path | None = None, programs: Path | None = None
) -> dict[str, float]:
    """Wall and CPU seconds, and the peak memory of the largest process."""
    path = f"{programs or Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL, env=os.environ | {"PATH": path}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return {
        "seconds": round(time.perf_counter() - start, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_gb": round(usage.ru_maxrss / 2**20, 2),
    }


def median(runs: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def record(name: str, figures: dict[str, object]) -> None:
    cpu = Path("/proc/cpuinfo")
    models = [line for line in cpu.read_text().splitlines() if "model name" in line]
    hardware = f"{os.cpu_count()} cores of {models[0].partition(': ')[2]}"
    text = json.dumps(
        {"hardware": hardware, "python": platform.python_version(), **figures}, indent=2
    )
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)

"""What the benchmarks of speed share: a clock, a line of results, and the peers."""

import importlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gefl
from gefl import kernels

from .experiments import Run

HOME = Path(gefl.__file__).parent  # where `import gefl` finds this same copy
if Path(gefl.__file__).name == "__init__.py":  # installed; in a checkout it is gefl.py
    HOME = HOME.parent


def timed(
    run: Run, work: Callable[[], Any], threads: int = 1, repeats: int = 5
) -> tuple[float, Any]:
    """The median time and the result. A first call, not timed, compiles the kernels."""
    before, kernels.THREADS, times = kernels.THREADS, threads, []
    try:
        for _ in range(1 + (1 if run.quick else repeats)):
            start, result = time.perf_counter(), work()
            times.append(time.perf_counter() - start)
    finally:
        kernels.THREADS = before
    return float(np.median(times[1:])), result


def report(
    run: Run, dataset: str, method: str, seconds: float, peer: float | None = None, **figures: float
) -> None:
    """Prints one method's time and other figures. In a figure's name, _ is printed as -."""
    if peer:
        figures["ratio"] = peer / seconds
    cells = [run.record(dataset, method, "seconds", seconds) + " s"]
    for name, value in figures.items():
        metric = name.replace("_", "-")
        form = ".3g" if metric == "ratio" else ".6g"
        cells.append(f"{metric} {run.record(dataset, method, metric, value, form=form)}")
    run.say(f"  {method}".ljust(30), *cells, width=20)


def peer_module(run: Run, module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        run.say(f"  {module} is not installed, so there is no ratio: pip install '.[peers]'")
        return None


def command(*arguments: Any, **variables: str) -> tuple[float, float, float]:
    """Runs `gefl` in a process of its own. Returns its seconds, peak gigabytes and CPU seconds."""
    # A process that is forked from this one would start with this one's peak.
    launch = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime)"""
    line = [sys.executable, "-c", launch, sys.executable, "-m", "gefl.cli", *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        line, cwd=HOME, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise ValueError(f"gefl {arguments[0]} failed: {done.stderr[-500:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    peak, cpu = map(float, done.stdout.split())
    return time.perf_counter() - start, peak * unit / 1e9, cpu

"""Replay exhaustively measured spaces, and print the best time found over the optimum.

    python tests/benchmarks/tuning.py FILE.json.gz... [--budget=200] [--seeds=20] [--strategies=A,B]

A file is a Kernel Tuner cache, such as those of github.com/AutoTuningAssociation/benchmark_hub.
What it lacks breaks a constraint, and what has no time failed. Every contender knows the
constraints and may measure the same number of distinct configurations. `genetic_algorithm` is
Kernel Tuner's own with its default settings, in simulation mode: pip install kernel_tuner.
"""

import argparse
import contextlib
import gzip
import io
import json
import os
import random
import statistics
import tempfile
import time
import warnings
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

from ck_experiment.plugin import ck_strategies
from ck_experiment.tuning.space import Dimension, Space
from ck_experiment.tuning.strategy import proposals

STRATEGIES = {strategy.name: strategy for strategy in ck_strategies()}


class Replay(Space):
    def __init__(self, path):
        text = gzip.decompress(path.read_bytes()).decode().rstrip()
        # Kernel Tuner leaves a cache open for more results.
        self.cache = json.loads(text[:-1] + "}}" if text.endswith(",") else text)
        names, rows = self.cache["tune_params_keys"], self.cache["cache"].values()
        super().__init__(Dimension.listed(n, self.cache["tune_params"][n]) for n in names)
        self.times = {tuple(row[n] for n in names): _time(row) for row in rows}
        self.valid = list(self.times)
        self.optimum = min(filter(None, self.times.values()))

    def allows(self, configuration):
        return tuple(configuration) in self.times

    def sample(self, random, taken=()):
        shuffled = random.sample(self.valid, min(len(taken) + 1, len(self.valid)))
        return next((found for found in shuffled if found not in taken), None)


def _time(row):
    return row["time"] if isinstance(row["time"], float) and row["time"] < 1e20 else None


def ours(name, space, budget, seeds):
    for seed in range(seeds):
        history = {}
        for configuration in proposals(STRATEGIES[name](space, seed), history, budget):
            history[configuration] = space.times[configuration]
        yield list(history.values())


def kernel_tuner(name, space, budget, seeds):
    import numpy as np
    from kernel_tuner import tune_kernel

    cache, kernel = space.cache, space.cache["kernel_name"]
    needed = (*space.names, "time", "compile_time", "verification_time", "benchmark_time")
    rows = {key: {n: row.get(n, 0) for n in needed} for key, row in cache["cache"].items()}

    def allowed(*values):
        first = values[0]
        return space.allows([first[n] for n in space.names] if isinstance(first, dict) else values)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cache.json")
        path.write_text(json.dumps(cache | {"cache": rows}, indent=0))
        for seed in range(seeds):
            random.seed(seed)
            np.random.seed(seed)
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results, _ = tune_kernel(
                    kernel,
                    f"__global__ void {kernel}() {{}}",
                    cache["problem_size"],
                    [],
                    {name: cache["tune_params"][name] for name in space.names},
                    restrictions=allowed,
                    cache=str(path),
                    simulation_mode=True,
                    strategy=name,
                    strategy_options={"max_fevals": budget},
                    quiet=True,
                )
            visited = dict.fromkeys(tuple(row[n] for n in space.names) for row in results)
            yield [space.times[found] for found in visited if space.allows(found)][:budget]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--strategies", default="bayesian,random,genetic_algorithm,optuna")
    options = parser.parse_args()
    for path in options.files:
        space = Replay(path)
        print(f"{path.name}: {len(space.times)} configurations, {options.seeds} seeds")
        for name in options.strategies.split(","):
            contender, started = ours if name in STRATEGIES else kernel_tuner, time.process_time()
            runs = list(contender(name, space, options.budget, options.seeds))
            each_ms = 1000 * (time.process_time() - started) / sum(map(len, runs))
            ratios = [min(filter(None, run)) / space.optimum for run in runs]
            early = [min(filter(None, run[: options.budget // 4])) / space.optimum for run in runs]
            print(
                f"  {name:18} mean {statistics.mean(ratios):.4f}  worst {max(ratios):.4f}"
                f"  at a quarter of the budget {statistics.mean(early):.4f}"
                f"  {statistics.mean(map(len, runs)):.0f} evaluations, {each_ms:.1f} CPU ms each",
                flush=True,
            )


if __name__ == "__main__":
    main()

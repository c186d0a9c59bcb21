"""REINFORCE: sample placements, evaluate them, and make the faster ones more likely."""

from __future__ import annotations

import math

import numpy as np

from ck_placement.rl.clusters import clusters_of, owners
from ck_placement.rl.features import features
from ck_placement.rl.lstm import Array
from ck_placement.rl.policy import Choices, Mask, Policy, Rollout, Weights
from ck_placement.search import Search

_BATCH = 8
_LEARNING_RATE = 0.01
_BASELINE_DECAY = 0.9
_ENTROPY_DECAY = 0.995  # a lasting bonus would keep a long sequence from ever settling
_FAILURE_FACTOR = 2
_IDLE_BATCHES = 4


class Trainer:
    """Trains one policy after another. No placement is evaluated twice: that may be slow."""

    def __init__(self, search: Search) -> None:
        problem, clusters = search.problem, clusters_of(search.problem)
        devices = range(len(problem.devices))
        self._search = search
        self._random = np.random.default_rng(search.seed)
        self._features = features(problem, clusters)
        self._owners = np.array(owners(clusters))
        self._allowed = np.array([[d in each.allowed for d in devices] for each in clusters])
        self._sizes = [cluster.size_bytes for cluster in clusters]
        self._memory = np.array([device.memory_bytes for device in problem.devices], float)
        self._costs: dict[bytes, float] = {}
        self._worst = 0.0

    def train_afresh(self) -> None:
        """Train a new policy until the search is over, or it only repeats what it has tried."""
        policy = Policy(self._features, len(self._memory), self._random)
        adam, baseline, idle = Adam(policy.weights), None, 0
        entropy_weight = len(self._sizes) ** -0.5  # one choice's share of a spread of 1
        while idle < _IDLE_BATCHES:
            rollout, known = self._sampled(policy), len(self._costs)
            costs = [self._cost(choices) for choices in rollout.choices.T]
            if self._search.is_over:
                return
            idle = idle + 1 if len(self._costs) == known else 0
            signals = self._signals(costs)
            baseline = signals.mean() if baseline is None else baseline
            advantages = baseline - signals
            advantages /= np.sqrt(np.mean(advantages**2)) or 1
            adam.ascend(policy.gradient(rollout, advantages, entropy_weight))
            baseline += (1 - _BASELINE_DECAY) * (signals.mean() - baseline)
            entropy_weight *= _ENTROPY_DECAY

    def _sampled(self, policy: Policy) -> Rollout:
        room, samples = np.tile(self._memory, (_BATCH, 1)), np.arange(_BATCH)
        noise = self._random.exponential(size=(len(self._sizes), *room.shape))

        def open_devices(step: int) -> Mask:
            """The devices with room. A sample that has none left goes on, and fails."""
            fitting: Mask = self._allowed[step] & (room >= self._sizes[step])
            fitting[~fitting.any(axis=1)] = self._allowed[step]
            return fitting

        def choose(step: int, probabilities: Array) -> Choices:
            choices: Choices = (probabilities / noise[step]).argmax(axis=1)  # an exponential race
            room[samples, choices] -= self._sizes[step]
            return choices

        return policy.roll_out(_BATCH, open_devices, choose)

    def _cost(self, choices: Choices) -> float:
        key = choices.astype(np.min_scalar_type(len(self._memory))).tobytes()
        if key not in self._costs and not self._search.is_over:
            self._costs[key] = self._search.evaluate(tuple(choices[self._owners].tolist()))
        return self._costs.get(key, math.inf)

    def _signals(self, costs: list[float]) -> Array:
        """The costs to learn from.

        No constant is large in every unit, so a failure costs a multiple of the worst seen.
        """
        self._worst = max([self._worst, *(cost for cost in costs if cost < math.inf)])
        return np.sqrt(np.minimum(costs, _FAILURE_FACTOR * self._worst or 1))


class Adam:
    """The Adam optimiser, with the usual constants. It changes the weights in place."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._steps = weights, 0
        self._means = {name: np.zeros_like(value) for name, value in weights.items()}
        self._squares = {name: np.zeros_like(value) for name, value in weights.items()}

    def ascend(self, gradient: Weights) -> None:
        self._steps += 1
        rate = _LEARNING_RATE * math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        for name, slope in gradient.items():
            self._means[name] += 0.1 * (slope - self._means[name])
            self._squares[name] += 0.001 * (slope**2 - self._squares[name])
            self._weights[name] += rate * self._means[name] / (np.sqrt(self._squares[name]) + 1e-8)

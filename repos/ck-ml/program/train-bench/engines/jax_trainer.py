"""Training in JAX: one compiled function takes a whole step. JAX itself has no optimisers."""

import logging
import os
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax_layers import KERNELS, batch_norm
from network import LEAVES, Network
from nodes import Kernels, Node, evaluate, leaves
from numpy.typing import NDArray
from options import Options
from report import Characteristics

from ck_model.engines.machine import processor_name, require_gpu
from ck_model.passes.optimizers import EPSILON, SECOND_MOMENTUM, Optimizer
from ck_model.plans.plan import STEP_NUMBER
from ck_model.plans.weights import Weights, word_type
from ck_model.run_files import Batch

Arrays = dict[str, Array]
Moments = tuple[Array, ...]
"""What the optimiser remembers of one weight."""
State = tuple[Arrays, dict[str, Moments]]


class JaxTrainer:
    def __init__(self, network: Network, options: Options) -> None:
        self._device, rule, plan = _configure(options), network.optimizer, network.plan
        weights: Arrays = {}
        constants: dict[str, Any] = {}
        for node, values in network.initial_values():
            if node.kind == "Weight":
                weights[node["name"]] = jnp.array(values, device=self._device)
            else:
                constants[node["name"]] = values
        count = 2 if rule.name == "adamw" else int(rule.momentum > 0)
        moments = {
            name: tuple(jnp.zeros_like(weights[name]) for _ in range(count))
            for name in network.trained
        }
        self._state = weights, moments
        batch = tuple(np.zeros(port.shape, word_type(port)) for port in (*plan.inputs, plan.labels))
        start = time.perf_counter()
        step = jax.jit(partial(_step, network, constants), donate_argnums=0)
        self._step = step.lower(self._state, batch, np.int32(0), np.float32(0)).compile()
        self._compile_ms = (time.perf_counter() - start) * 1e3
        self._test = jax.jit(partial(_test, network, constants)).lower(weights, batch).compile()

    def train(self, batch: Batch, step: int, rate: float) -> float:
        results = self._step(self._state, batch, np.int32(step), np.float32(rate))
        self._state, loss = jax.block_until_ready(results)
        return float(loss)

    def predict(self, batch: Batch) -> tuple[float, NDArray[Any]]:
        loss, scores = self._test(self._state[0], batch)
        return float(loss), np.asarray(scores)

    def weights(self) -> Weights:
        return {name: np.asarray(values) for name, values in self._state[0].items()}

    def describe(self) -> Characteristics:
        is_cpu = self._device.platform == "cpu"
        return {
            "engine_version": jax.__version__,
            "device_name": processor_name() if is_cpu else self._device.device_kind,
            "compile_ms": round(self._compile_ms, 1),
        }


def _forward(results: Sequence[Node], arrays: Arrays) -> tuple[list[Array], Arrays]:
    """The results, and the next running statistics."""
    statistics: Arrays = {}
    given = ((node, jnp.asarray(arrays[node["name"]])) for node in leaves(results, *LEAVES))
    kernels: Kernels = {**KERNELS, "batch_norm": partial(batch_norm, statistics=statistics)}
    return evaluate(results, given, kernels), statistics


def _test(
    network: Network, constants: Arrays, weights: Arrays, batch: Sequence[Array]
) -> list[Array]:
    return _forward(
        network.test, constants | weights | dict(zip(network.ports, batch, strict=True))
    )[0]


def _step(
    network: Network,
    constants: Arrays,
    state: State,
    batch: Sequence[Array],
    step: Array,
    rate: Array,
) -> tuple[State, Array]:
    (weights, moments), rule = state, network.optimizer
    inputs = {STEP_NUMBER.name: step, **dict(zip(network.ports, batch, strict=True))}

    def loss_of(trained: Arrays) -> tuple[Array, Arrays]:
        (loss,), statistics = _forward([network.loss], constants | weights | trained | inputs)
        return loss, statistics

    trained = {name: weights[name] for name in moments}
    (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(trained)
    if limit := rule.max_gradient_norm:
        norm = jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in gradients.values()))
        gradients = jax.tree.map(lambda item: item * (limit / jnp.maximum(norm, limit)), gradients)
    update = partial(_adamw, rule, step + 1) if rule.name == "adamw" else partial(_sgd, rule)
    for name, weight in trained.items():
        direction, moments[name] = update(weight, gradients[name], moments[name])
        trained[name] = weight - rate * direction
    return (weights | statistics | trained, moments), loss


def _sgd(
    rule: Optimizer, weight: Array, gradient: Array, moments: Moments
) -> tuple[Array, Moments]:
    if rule.weight_decay:
        gradient += rule.weight_decay * weight
    if not moments:
        return gradient, ()
    velocity = rule.momentum * moments[0] + gradient
    return velocity, (velocity,)


def _adamw(
    rule: Optimizer, count: Array, weight: Array, gradient: Array, moments: Moments
) -> tuple[Array, Moments]:
    mean = rule.momentum * moments[0] + (1 - rule.momentum) * gradient
    square = SECOND_MOMENTUM * moments[1] + (1 - SECOND_MOMENTUM) * gradient**2
    root = jnp.sqrt(square / (1 - SECOND_MOMENTUM**count)) + EPSILON
    return mean / (1 - rule.momentum**count) / root + rule.weight_decay * weight, (mean, square)


def _configure(options: Options) -> jax.Device:
    # XLA has no setting for its threads, but sizes its pools by this when it first starts.
    os.environ["PJRT_NPROC"] = str(options.threads)
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", False)
    if options.gpu is None:
        jax.config.update("jax_platforms", "cpu")
        # Every step is waited for, so handing it to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        return jax.devices()[0]
    gpus = _find_gpus()
    require_gpu(options.gpu, len(gpus), f"JAX {jax.__version__}")
    return gpus[options.gpu]


def _find_gpus() -> list[jax.Device]:
    # Without a GPU, the CUDA plugin logs a traceback and says that it falls back to the CPU.
    logging.disable(logging.ERROR)
    try:
        return list(jax.devices("cuda"))
    except RuntimeError:
        return []
    finally:
        logging.disable(logging.NOTSET)

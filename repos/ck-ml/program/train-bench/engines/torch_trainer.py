"""Training in PyTorch, with its autograd and torch.optim, eagerly or through torch.compile."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from network import LEAVES, Network
from nodes import Node, evaluate, leaves
from numpy.typing import NDArray
from options import Options
from report import Characteristics
from torch import Tensor, fx
from torch_layers import KERNELS

from ck_model.engines.machine import processor_name, require_gpu
from ck_model.passes.optimizers import EPSILON, SECOND_MOMENTUM, Optimizer
from ck_model.plans.plan import STEP_NUMBER
from ck_model.plans.weights import Weights, word_type
from ck_model.run_files import Batch


class TorchTrainer:
    def __init__(self, network: Network, options: Options) -> None:
        self._device, self._network = _configure(options), network
        self._is_channels_last = options.memory_format == "channels_last"
        self._tensors = {STEP_NUMBER.name: torch.zeros((), dtype=torch.int32, device=self._device)}
        convolutions = leaves([network.loss], "conv")
        filters = {node.inputs[1]["name"] for node in convolutions if not node.inputs[1].inputs}
        for node, values in network.initial_values():
            tensor = (
                torch.from_numpy(values)
                .to(self._device)
                .clone(memory_format=torch.contiguous_format)
            )
            self._tensors[node["name"]] = (
                self._in_format(tensor) if node["name"] in filters else tensor
            )
        self._trained = [self._tensors[name].requires_grad_() for name in network.trained]
        self._optimizer = _create_optimizer(network.optimizer, self._trained)
        self._reads_step = any(
            n["name"] == STEP_NUMBER.name for n in leaves([network.loss], "Input")
        )
        self._loss = self._function([network.loss], options.torch_mode == "compile")
        self._test = self._function(network.test, False)
        self._facts: Characteristics = {
            "torch_mode": options.torch_mode or "eager",
            "memory_format": options.memory_format or "contiguous",
        }
        if options.torch_mode == "compile":
            self._facts["compile_ms"] = self._compile()

    def train(self, batch: Batch, step: int, rate: float) -> float:
        if self._reads_step:
            self._tensors[STEP_NUMBER.name].fill_(step)
        (loss,) = self._loss(batch)
        loss.backward()
        if limit := self._network.optimizer.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self._trained, limit, foreach=True)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        # On a GPU this copy waits for the update, which is ahead of it in the same stream.
        return float(loss.item())

    def predict(self, batch: Batch) -> tuple[float, NDArray[Any]]:
        with torch.no_grad():
            loss, scores = self._test(batch)
        return loss.item(), scores.cpu().numpy()

    def weights(self) -> Weights:
        names = (node["name"] for node in leaves([self._network.loss], "Weight"))
        return {name: self._tensors[name].detach().cpu().numpy() for name in names}

    def describe(self) -> Characteristics:
        is_gpu = self._device.type == "cuda"
        name = torch.cuda.get_device_name(self._device) if is_gpu else processor_name()
        return {"engine_version": str(torch.__version__), "device_name": name, **self._facts}

    def _function(self, results: Sequence[Node], compiles: bool) -> Callable[[Batch], list[Tensor]]:
        """Straight-line Python, as one would write by hand, which frees what it is done with."""
        graph, arguments = fx.Graph(), leaves(results, *LEAVES)
        tracer = fx.proxy.GraphAppendingTracer(graph)
        proxies = (fx.Proxy(graph.placeholder(f"x{n}"), tracer) for n in range(len(arguments)))
        outputs = evaluate(results, zip(arguments, proxies, strict=True), KERNELS)
        graph.output([output.node for output in outputs])
        module = fx.GraphModule({}, graph)
        forward = (
            torch.compile(module, fullgraph=True, dynamic=False) if compiles else module.forward
        )
        names, ports = [node["name"] for node in arguments], self._network.ports

        def call(batch: Batch) -> list[Tensor]:
            for port, values in zip(ports, batch, strict=True):
                tensor = torch.from_numpy(values).to(self._device)
                self._tensors[port] = self._in_format(tensor)
            return list(forward(*map(self._tensors.__getitem__, names)))

        return call

    def _compile(self) -> float:
        """Compile both passes by running them, and undo that. Returns the milliseconds."""
        start, plan = time.perf_counter(), self._network.plan
        names = (item.tensor.name for item in plan.parameters if item.role == "statistics")
        statistics = {name: self._tensors[name].clone() for name in names if name in self._tensors}
        ports = (*plan.inputs, plan.labels)
        (loss,) = self._loss(tuple(np.zeros(port.shape, word_type(port)) for port in ports))
        loss.backward()
        self._optimizer.zero_grad()
        self._tensors |= statistics
        return round((time.perf_counter() - start) * 1e3, 1)

    def _in_format(self, tensor: Tensor) -> Tensor:
        if self._is_channels_last and tensor.ndim == 4:
            return tensor.to(memory_format=torch.channels_last)
        return tensor


def _create_optimizer(rule: Optimizer, weights: list[Tensor]) -> torch.optim.Optimizer:
    if rule.name == "sgd":
        return torch.optim.SGD(
            weights, 0, rule.momentum, weight_decay=rule.weight_decay, fused=True
        )
    betas = rule.momentum, SECOND_MOMENTUM
    return torch.optim.AdamW(weights, 0, betas, EPSILON, rule.weight_decay, fused=True)


def _configure(options: Options) -> torch.device:
    torch.set_num_threads(options.threads)
    if options.gpu is None:
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    require_gpu(options.gpu, count, f"PyTorch {torch.__version__}")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    # Shapes never change, so cuDNN may as well find its fastest algorithms in the first step.
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda", options.gpu)

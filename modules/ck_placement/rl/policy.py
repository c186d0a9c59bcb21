"""An LSTM encoder reads the clusters, and an attentive LSTM decoder names a device for each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ck_placement.rl.lstm import Array, Lstm

Choices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Weights = dict[str, Array]


@dataclass(frozen=True)
class Rollout:
    """A batch of placements, and what their gradient needs. Arrays go by step, then by sample."""

    choices: Choices
    probabilities: Array
    attention: Array
    readouts: Array
    embeddings: Array
    encoder: Lstm
    decoder: Lstm


class Policy:
    """The network, which starts out uniform over the devices that are open to each cluster."""

    def __init__(
        self, features: Array, devices: int, random: np.random.Generator, width: int = 24
    ) -> None:
        def matrix(rows: int, columns: int) -> Array:
            return random.normal(0, rows**-0.5, (rows, columns))

        self._features, self._devices = features, devices
        self.weights: Weights = {
            "embedding": random.normal(0, 0.5, (features.shape[1], width)),
            "encoder_input": matrix(width, 4 * width),
            "encoder_recurrent": matrix(width, 4 * width),
            "encoder_bias": np.zeros(4 * width),
            "decoder_input": matrix(width, 4 * width),
            "decoder_recurrent": matrix(width, 4 * width),
            "previous_choice": random.normal(0, 1, (devices + 1, 4 * width)),  # or none yet
            "query": matrix(width, width),
            "output": np.zeros((3 * width, devices)),
        }

    def roll_out(
        self,
        batch: int,
        open_devices: Callable[[int], Mask],
        choose: Callable[[int, Array], Choices],
    ) -> Rollout:
        """Make a batch of placements. ``choose`` picks devices, given their probabilities."""
        w = self.weights
        embeddings = self._features @ w["embedding"]
        encoder = self._encoded(embeddings)
        memory = np.concatenate(encoder.hiddens[1:])
        keys = w["query"] @ memory.T
        start = (np.repeat(states[-1], batch, 0) for states in (encoder.hiddens, encoder.cells))
        decoder = Lstm(w["decoder_recurrent"], *start)
        choice, steps = np.full(batch, self._devices), []
        for t, drive in enumerate(memory @ w["decoder_input"]):
            hidden = decoder.step(drive + w["previous_choice"][choice])
            attention = _softmax(hidden @ keys)
            own = embeddings[t : t + 1].repeat(batch, 0)
            readout = np.concatenate((hidden, attention @ memory, own), axis=1)
            probabilities = _softmax(np.where(open_devices(t), readout @ w["output"], -np.inf))
            choice = choose(t, probabilities)
            steps.append((choice, probabilities, attention, readout))
        choices, *arrays = (np.array(column) for column in zip(*steps, strict=True))
        return Rollout(choices, arrays[0], arrays[1], arrays[2], embeddings, encoder, decoder)

    def gradient(self, rollout: Rollout, advantages: Array, entropy_weight: float) -> Weights:
        """The gradient of advantage times log-probability, summed, plus weighted entropy."""
        w, d = self.weights, {}
        memory = np.concatenate(rollout.encoder.hiddens[1:])
        d_logits = _logit_gradient(rollout, advantages, entropy_weight)
        d["output"] = _outer_sum(rollout.readouts, d_logits)
        d_hiddens, d_contexts, d_own = np.split(d_logits @ w["output"].T, 3, axis=2)

        hiddens, attention = np.array(rollout.decoder.hiddens[1:]), rollout.attention
        d_scores = d_contexts @ memory.T
        d_scores = attention * (d_scores - (attention * d_scores).sum(axis=2, keepdims=True))
        d_keys = _outer_sum(hiddens, d_scores)
        d["query"] = d_keys @ memory
        d_memory = _outer_sum(attention, d_contexts) + d_keys.T @ w["query"]
        d_hiddens = d_hiddens + d_scores @ (memory @ w["query"].T)

        d_drives, d["decoder_recurrent"], d_hidden, d_cell = rollout.decoder.backward(
            d_hiddens, np.zeros_like(hiddens[0])
        )
        previous = np.vstack([np.full(len(advantages), self._devices), rollout.choices[:-1]])
        d["previous_choice"] = _outer_sum(np.eye(self._devices + 1)[previous], d_drives)
        d["decoder_input"] = memory.T @ d_drives.sum(axis=1)
        d_memory += d_drives.sum(axis=1) @ w["decoder_input"].T
        d_memory[-1] += d_hidden.sum(axis=0)

        d_drives, d["encoder_recurrent"], _, _ = rollout.encoder.backward(
            d_memory[:, None], d_cell.sum(axis=0, keepdims=True)
        )
        d["encoder_input"] = rollout.embeddings.T @ d_drives[:, 0]
        d["encoder_bias"] = d_drives.sum(axis=(0, 1))
        d_embeddings = d_drives[:, 0] @ w["encoder_input"].T + d_own.sum(axis=1)
        d["embedding"] = self._features.T @ d_embeddings
        return d

    def _encoded(self, embeddings: Array) -> Lstm:
        w, blank = self.weights, np.zeros_like(embeddings[:1])
        encoder = Lstm(w["encoder_recurrent"], blank, blank)
        for drive in embeddings @ w["encoder_input"] + w["encoder_bias"]:
            encoder.step(drive)
        return encoder


def _logit_gradient(rollout: Rollout, advantages: Array, entropy_weight: float) -> Array:
    p = rollout.probabilities
    chosen = np.eye(p.shape[2])[rollout.choices]
    surprise = -np.log(np.where(p > 0, p, 1))
    entropy = (p * surprise).sum(axis=2, keepdims=True)
    gradient: Array = advantages[:, None] * (chosen - p) + entropy_weight * p * (surprise - entropy)
    return gradient


def _softmax(scores: Array) -> Array:
    powers: Array = np.exp(scores - scores.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def _outer_sum(left: Array, right: Array) -> Array:
    """The sum of outer products over steps and samples."""
    return left.reshape(-1, left.shape[2]).T @ right.reshape(-1, right.shape[2])

"""The model that the user names: an entry or an ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ck import Cid, CkError, Context
from ck_model.data.preprocessing import Recipe
from ck_model.frontends.entries.network import EntryNetwork
from ck_model.frontends.network import Network, blaming

if TYPE_CHECKING:
    from ck_model.frontends.onnx.network import OnnxNetwork


@dataclass(frozen=True)
class Source:
    name: str
    network: Network
    files: Sequence[Path] = ()
    """Those of an ONNX graph, which brings its weights."""
    meta: object = None
    own_scaling: Recipe | None = None


def open_source(context: Context, cid: Cid, graph: Path | None) -> Source:
    if graph is not None:
        network = open_onnx(graph)
        return Source(str(graph), network, network.files, own_scaling=network.own_scaling)
    entry = context.store.entry(cid)
    meta = entry.checked_meta()
    with blaming(entry):
        return Source(str(entry), EntryNetwork(meta), meta=meta)


def open_onnx(graph: Path) -> "OnnxNetwork":
    if graph.suffix.lower() == ".pb":
        raise CkError(f"{graph} is a TensorFlow graph", hint="convert it to ONNX first")
    from ck_model.frontends.onnx.network import OnnxNetwork

    with blaming(graph):
        network = OnnxNetwork(graph)
        _ = network.inputs
    return network

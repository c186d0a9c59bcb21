"""Reads a text file as windows of tokens, each labelled with the token that follows it."""

import codecs
import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.data.cache import cached_arrays, new_array
from ck_model.data.columns import format_shape
from ck_model.data.dataset import Dataset, InputSpec, Misfit, Samples
from ck_model.data.fitting import hold_out
from ck_model.data.options import DataOptions

TOKENIZER_FILE = "tokenizer.json"
DEFAULT_LENGTH = 128
BLOCK_CHARACTERS = 2**17
UP_TO_LAST_WORD = re.compile(r".*\w(?= \w)", re.DOTALL)


def read_text(path: Path, spec: InputSpec, options: DataOptions, cache: Path) -> Dataset:
    with path.open("rb") as file:
        start = file.read(4096)
    if b"\0" in start:
        hint = "give UTF-8 text, a .csv, .tsv or .npz file, or a folder of images"
        raise CkError(f"{path} is neither UTF-8 text nor another kind of data", hint=hint)
    if not start:
        raise CkError(f"{path} is empty")
    options.allow_only("sequence_length", "tokenizer", path=path, kind="text")
    length = _window_length(path, spec, options.sequence_length)
    tokenizer = options.tokenizer or path.with_name(TOKENIZER_FILE)
    if tokenizer.is_file():
        sources = [path, tokenizer]
        tokens = cached_arrays(cache, sources, "", lambda to: _encode(path, tokenizer, to))["text"]
    elif options.tokenizer:
        raise CkError(f"{tokenizer}: no such file", hint=f"--tokenizer takes a {TOKENIZER_FILE}")
    else:
        mark = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
        tokens = np.asarray(np.memmap(path, np.uint8, "r"))[mark:]
    return Dataset(*hold_out(_windows(path, tokens, length), path, options), 1.0, 0.0)


def _window_length(path: Path, spec: InputSpec, asked: int | None) -> int:
    if spec.dtype != "int" or len(spec.sample) != 1:
        raise Misfit(
            f"{path} is read as text, but the model's input '{spec.name}' is not a row of tokens: "
            f"it is {spec.dtype}, of shape {format_shape(spec.sample) or 1}",
            hint="a table's name must end in .csv or .tsv",
        )
    if asked and spec.sample[0] not in (None, asked):
        problem = f"the model's input '{spec.name}' is fixed at {spec.sample[0]} tokens"
        raise CkError(f"{problem}, so it cannot take --sequence_length={asked}")
    return spec.sample[0] or asked or DEFAULT_LENGTH


def _windows(path: Path, tokens: NDArray[Any], length: int) -> Samples:
    count = (len(tokens) - 1) // length
    if count < 2:
        raise CkError(
            f"{path} has {len(tokens)} tokens, but two windows of {length} need {2 * length + 1}",
            hint="give more text, or a shorter --sequence_length",
        )
    return Samples(
        tokens[: count * length].reshape(count, length),
        tokens[1 : count * length + 1].reshape(count, length),
        locate=lambda row: f"{path}, tokens {row * length} to {(row + 1) * length}",
    )


def _read_tokenizer(file: Path) -> Any:
    if find_spec("tokenizers") is None:
        raise CkError(f"{file} needs the package tokenizers", hint="pip install 'tokenizers>=0.15'")
    from tokenizers import Tokenizer

    try:
        # The file may ask for these, which would drop most of the text or add to it.
        settings = json.loads(file.read_bytes()) | {"truncation": None, "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # since 1.0
    except Exception as error:  # tokenizers raises nothing narrower.
        raise CkError(f"{file} is not a {TOKENIZER_FILE}: {error}") from error


def _encode(path: Path, tokenizer_file: Path, folder: Path) -> None:
    tokenizer, raw = _read_tokenizer(tokenizer_file), folder / "tokens"
    try:
        with raw.open("wb") as file:
            for block in _blocks(path):
                ids = tokenizer.encode(block, add_special_tokens=False).ids
                file.write(np.array(ids, np.int32).tobytes())
    except UnicodeDecodeError as error:
        raise CkError(f"{path} is not UTF-8 text", hint="save it as UTF-8") from error
    except Exception as error:
        raise CkError(f"cannot tokenize {path} with {tokenizer_file}: {error}") from error
    tokens = new_array(folder / "text.npy", (raw.stat().st_size // 4,), np.int32)
    with raw.open("rb") as source:
        source.readinto(tokens.data)
    raw.unlink()


def _blocks(path: Path) -> Iterator[str]:
    """The text in pieces that end between two words, since a tokenizer needs much memory."""
    rest = ""
    with path.open(encoding="utf-8-sig") as file:
        while block := file.read(BLOCK_CHARACTERS):
            if len(block) == BLOCK_CHARACTERS and (head := UP_TO_LAST_WORD.match(block)):
                yield rest + head.group()
                rest = block[head.end() :]
            else:
                rest += block
    yield rest

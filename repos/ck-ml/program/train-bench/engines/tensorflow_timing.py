"""Timing a TensorFlow 1 graph's training operation. No loss is fetched, so none is reported."""

import time

import numpy as np
import tensorflow as tf
from options import Options
from report import Characteristics, speed
from tensorflow_feeds import Feed, describe_feed, has_open_length, likely_lengths, synthetic_feed
from tensorflow_graph import find_init, find_train, first_line, placeholders_of, read_graph

from ck import CkError
from ck_model.engines.machine import processor_name, require_gpu

DEFAULT_STEPS = 20


def time_graph(options: Options) -> Characteristics:
    if options.graph is None:
        raise CkError("--engine=tensorflow needs --graph=FILE.pb")
    device, device_name = _choose_device(options.gpu)
    graph = read_graph(options.graph, device)
    init, train = find_init(graph, options.init_op), find_train(graph, options.train_op)
    variables = _float_variables(graph)
    with tf.compat.v1.Session(graph=graph, config=_session_settings(options)) as session:
        try:
            session.run(init, synthetic_feed(placeholders_of(init), 1, options))
            feed = _warm_up(session, train, options)
            print(f"synthetic inputs: {describe_feed(feed) or 'none'}", flush=True)
            steps = range(options.steps or DEFAULT_STEPS)
            durations_ms = [_time_step(session, train, feed) for _ in steps]
            _check_variables(session, variables)
        except tf.errors.OpError as error:
            raise CkError(f"TensorFlow cannot run the graph: {first_line(error)}") from error
    is_batched = any(values.ndim for values in feed.values())
    return {
        **speed(durations_ms, options.batch_size if is_batched else None),
        **({"data": "synthetic", "inputs": describe_feed(feed)} if feed else {}),
        "precision": _precision(graph),
        "engine_version": tf.__version__,
        "device_name": device_name,
    }


def _choose_device(gpu: int | None) -> tuple[str, str]:
    """TensorFlow's name for it, and its maker's."""
    if gpu is None:
        return "/device:CPU:0", processor_name()
    gpus = tf.config.list_physical_devices("GPU")
    require_gpu(gpu, len(gpus), f"TensorFlow {tf.__version__}")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    details = tf.config.experimental.get_device_details(gpus[gpu])
    return f"/device:GPU:{gpu}", details.get("device_name", gpus[gpu].name)


def _session_settings(options: Options) -> tf.compat.v1.ConfigProto:
    return tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=options.threads,
        inter_op_parallelism_threads=options.threads,
        device_count={"GPU": 0} if options.gpu is None else {},
        # Nearly every graph has some operations, such as those on shapes, with no GPU kernel.
        allow_soft_placement=True,
    )


def _warm_up(session: tf.compat.v1.Session, train: tf.Operation, options: Options) -> Feed:
    """Find a feed that the graph accepts. The first step also optimises the graph, untimed."""
    placeholders = placeholders_of(train)
    open_names = [item.op.name for item in placeholders if has_open_length(item)]
    refusal = None
    for length in likely_lengths(train.graph, options.batch_size) if open_names else [1]:
        feed = synthetic_feed(placeholders, length, options)
        _check_batch_size(feed, options.batch_size)
        if reason := _try_step(session, train, feed):
            refusal = refusal or f"{describe_feed(feed)}: {reason}"
            continue
        if open_names and not _try_step(
            session, train, synthetic_feed(placeholders, length + 1, options)
        ):
            problem = f"the graph takes {', '.join(open_names)} in more than one size"
            raise CkError(problem, hint="save it with the shapes that are to be timed")
        return feed
    hint = "check that --batch_size is the graph's"
    raise CkError(f"the graph refuses its synthetic inputs, such as {refusal}", hint=hint)


def _check_batch_size(feed: Feed, batch_size: int) -> None:
    sizes = [size for values in feed.values() for size in values.shape]
    if sizes and batch_size not in sizes:
        problem = f"the graph's inputs are fixed at {describe_feed(feed)}"
        raise CkError(problem, hint=f"give its --batch_size, which is not {batch_size}")


def _try_step(session: tf.compat.v1.Session, train: tf.Operation, feed: Feed) -> str | None:
    """Why the graph refuses this feed, if it does."""
    try:
        session.run(train, feed)
    except tf.errors.InvalidArgumentError as error:
        return first_line(error)
    return None


def _time_step(session: tf.compat.v1.Session, train: tf.Operation, feed: Feed) -> float:
    start = time.perf_counter()
    session.run(train, feed)  # returns only when every device has finished
    return (time.perf_counter() - start) * 1e3


def _float_variables(graph: tf.Graph) -> dict[str, tf.Tensor]:
    found = {}
    with graph.as_default():
        for item in graph.get_operations():
            if item.type in ("Variable", "VariableV2"):
                found[item.name] = item.outputs[0]
            elif item.type == "VarHandleOp":
                handle, kind = item.outputs[0], item.get_attr("dtype")
                found[item.name] = tf.raw_ops.ReadVariableOp(resource=handle, dtype=kind)
    return {name: tensor for name, tensor in found.items() if tensor.dtype.is_floating}


def _check_variables(session: tf.compat.v1.Session, variables: dict[str, tf.Tensor]) -> None:
    """Which tensor is the loss is not known, so divergence is told from the weights."""
    for name, tensor in variables.items():
        try:
            values = session.run(tensor)
        except tf.errors.FailedPreconditionError:  # never initialised, so no step used it
            continue
        if not np.isfinite(values).all():
            problem = f"training diverged: the variable '{name}' is not finite"
            raise CkError(problem, hint="try a smaller --learning_rate, or fewer --steps")


def _precision(graph: tf.Graph) -> str:
    kinds = {item.dtype for operation in graph.get_operations() for item in operation.outputs}
    return "+".join(sorted({kind.base_dtype.name for kind in kinds if kind.is_floating}))

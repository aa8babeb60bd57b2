"""Building graphs with TensorFlow, and running them there."""

import contextlib

import numpy as np
import pytest

import tf_ops
import tfckpt
from support import tensorflow


def v1():
    return tensorflow().compat.v1


@contextlib.contextmanager
def building():
    with v1().Graph().as_default() as graph:
        yield graph


def session(graph=None):
    """Without the optimizer, which takes most of the time on graphs this small."""
    config = v1().ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1().Session(graph=graph, config=config)


def parse(graph, kind=None):
    """The message in a rewrite's result, or in bytes."""
    return (kind or v1().GraphDef).FromString(bytes(graph))


def nodes_of(graph_def):
    return {node.name: node for node in graph_def.node}


def value_of(node):
    return tensorflow().make_ndarray(node.attr["value"].tensor)


@contextlib.contextmanager
def imported(graph_def, init=None):
    with building():
        v1().import_graph_def(graph_def, name="")
        with session() as running:
            if init:
                running.run(init)
            yield running


def sparse_values(shape, dtype=np.float32, seed=0):
    """About two rows in three are zero, and so are some values in the others."""
    random = np.random.default_rng(seed)
    values = random.integers(-3, 100, shape).astype(np.float64) * (random.random(shape) < 0.8)
    values[random.random(shape[0]) < 0.65] = 0
    return (values + 0.0).astype(dtype)


def variable(name, values, resource=False, parts=1):
    def initializer(shape, dtype, partition_info=None):
        start = partition_info.var_offset[0] if partition_info else 0
        return v1().constant(values[start : start + shape[0]], dtype)

    return v1().get_variable(
        name,
        values.shape,
        values.dtype,
        initializer,
        trainable=values.dtype.kind == "f",
        partitioner=v1().fixed_size_partitioner(parts) if parts > 1 else None,
        use_resource=resource,
    )


def outcome(running, fetches, feed):
    """What a run gives: its values, or the class of its error."""
    try:
        return running.run(fetches, feed)
    except tensorflow().errors.OpError as error:
        return type(error)


def assert_same(ours, theirs):
    """Bit for bit."""
    if isinstance(theirs, type) or isinstance(ours, type):
        assert ours is theirs
        return
    for one, other in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        assert one.dtype == other.dtype
        tf_ops.assert_same(one, other)


class Model:
    """The default graph, saved in a folder, with what it gives for some feeds."""

    def __init__(self, folder, outputs, feeds, saver=None):
        self.outputs = [tensor.name for tensor in outputs]
        self.feeds = [{tensor.name: value for tensor, value in feed.items()} for feed in feeds]
        self.checkpoint = None
        if v1().global_variables():
            saver = saver or v1().train.Saver()
        with session() as running:
            running.run([each.initializer for each in v1().trainable_variables()])
            running.run([each.initializer for each in v1().global_variables()])
            running.run(v1().get_collection("table_initializer"))
            if saver:
                self.checkpoint = saver.save(running, str(folder / "model.ckpt"))
            self.expected = [outcome(running, self.outputs, feed) for feed in self.feeds]
        self.graph_def = v1().get_default_graph().as_graph_def(add_shapes=True)

    def rewrite(self, transform, graph=None, **options):
        options = {"outputs": self.outputs, "input_checkpoint": self.checkpoint, **options}
        return transform(graph or self.graph_def, **options)

    def sparsify(self, graph=None, **options):
        options = {"inputs": list(self.feeds[0]), "threshold": 0, **options}
        return self.rewrite(tfckpt.sparsify_gather, graph, **options)

    def check_in(self, running):
        for feed, expected in zip(self.feeds, self.expected, strict=True):
            assert_same(outcome(running, self.outputs, feed), expected)

    def check(self, result):
        """Runs a rewritten GraphDef, after restoring any variables with its own saver."""
        graph_def = parse(result)
        with imported(graph_def, result.init_node) as running:
            if "save/restore_all" in nodes_of(graph_def):
                running.run("save/restore_all", {"save/Const:0": self.checkpoint})
            self.check_in(running)
        return nodes_of(graph_def)

    def check_sparsified(self, skipped=None, **options):
        """`skipped` gives words of the reason for each weight that must stay dense."""
        result = self.sparsify(**options)
        reasons = {weight.name: weight.skipped for weight in result.weights if weight.skipped}
        assert result.weights
        assert reasons.keys() == (skipped or {}).keys()
        for name, reason in reasons.items():
            assert skipped[name] in reason
        return self.check(result)


both_kinds = pytest.mark.parametrize("resource", [False, True], ids=["ref", "resource"])

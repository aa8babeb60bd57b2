"""Graph transforms, and reading a frozen graph."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

import inputs
import tfckpt
from harness import Growth, Race, row
from sides import OUT, Call, Driver, command, sync_output

FLOAT = {"type": tf.float32.as_datatype_enum}


@inputs.cached
def wide_model(path, count, rows, op, chain=0):
    """Weights that are 1% nonzero, with a saver, gathered by one id and summed into "output".

    The graph is PATH.pb and the checkpoint PATH. `chain` Identity nodes follow the first weight.
    """
    random = np.random.default_rng(0)
    weights = {
        f"w{i}": (random.random((rows, 1), np.float32) < 0.01) * np.float32(i + 1)
        for i in range(count)
    }
    graph = tf.compat.v1.GraphDef()

    def add(name, op, *given, **attrs):
        values = {key: tf.compat.v1.AttrValue(**value) for key, value in attrs.items()}
        return graph.node.add(name=name, op=op, input=given, attr=values).name

    def constant(name, value):
        tensor = tf.make_tensor_proto(value)
        return add(name, "Const", dtype={"type": tensor.dtype}, value={"tensor": tensor})

    add("ids", "Placeholder", dtype={"type": tf.int64.as_datatype_enum})
    if op != "Const":
        lists = constant("save/names", list(weights)), constant("save/specs", [""] * count)
        dtypes = {"list": {"type": [FLOAT["type"]] * count}}
        add("save/RestoreV2", "RestoreV2", constant("save/Const", ""), *lists, dtypes=dtypes)
    for i, (name, values) in enumerate(weights.items()):
        if op == "Const":
            constant(name, values)
        else:
            add(name, op, dtype=FLOAT, shape={"shape": tf.TensorShape(values.shape).as_proto()})
            add(f"save/Assign_{i}", "Assign", name, f"save/RestoreV2:{i}", T=FLOAT)
        read = add(f"{name}/read", "Identity", name, T=FLOAT)
        for link in range(0 if i else chain):
            read = add(f"{name}/read_{link}", "Identity", read)
        add(f"{name}/gather", "GatherV2", read, "ids", constant(f"{name}/axis", 0))
    add("output", "AddN", *(f"{name}/gather" for name in weights), T=FLOAT, N={"i": count})
    Path(path + ".pb").write_bytes(graph.SerializeToString())
    inputs.save(path, weights)


def race(path, target, *, as_command=False):
    graph = Path(path + ".pb").read_bytes()
    transform = f'sparsify_gather(input_checkpoint="{path}")'.encode()
    ours = {
        "C": Driver("sparsify", path + ".pb", path),
        "Python": Call(tfckpt.sparsify_gather, graph, outputs="output", input_checkpoint=path),
    }
    if as_command:
        options = ["--outputs", "output", "--input-checkpoint", path, "-o", OUT / "sparse.pb"]
        ours["command"] = command("sparsify-gather", path + ".pb", *options)
    peer = Call(TransformGraphWithStringInputs, graph, b"ids", b"output", transform)
    return Race(ours, {"transform_graph": peer}, target)


def growth(paths):
    return Growth({"C": {n: Driver("sparsify", path + ".pb", path) for n, path in paths.items()}})


@row("G1", "Sparsify 200 variables of 10,000 rows")
def many_variables():
    return race(wide_model(200, 10_000, "VariableV2"), 100, as_command=True)


@row("G2", "Sparsify one variable of 20M rows")
def one_variable():
    return race(wide_model(1, 20_000_000, "VariableV2"), 1)


@row("G3", "Sparsify one Const of 20M rows")
def one_constant():
    return race(wide_model(1, 20_000_000, "Const"), 5)


@row("G4", "Sparsify more and more variables of 1,000 rows")
def more_variables():
    return growth({n: wide_model(n, 1_000, "VariableV2") for n in (100, 1_000, 10_000)})


@row("G5", "Sparsify a graph of more and more nodes")
def more_nodes():
    return growth({n: wide_model(1, 1_000, "VariableV2", n) for n in (10**4, 10**5, 10**6)})


@inputs.cached
def dense_model(path):
    """48 layers of 1 MB, as a checkpoint with its .meta file."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        flow = v1.placeholder(tf.float32, [None, 512])
        for layer in range(48):
            flow = tf.nn.relu(flow @ v1.get_variable(f"layer_{layer}", [512, 512]))
        tf.identity(flow, "output")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, path)


def freeze_with_tensorflow(path, target):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(path + ".meta").restore(session, path)
        graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["output"])
    Path(target).write_bytes(graph.SerializeToString())
    sync_output()


@inputs.cached
def frozen_model(path):
    OUT.mkdir(parents=True, exist_ok=True)
    freeze_with_tensorflow(dense_model(), path)


@row("G6", "Freeze a model of 50 MB")
def freeze():
    path, target = dense_model(), OUT / "frozen.pb"
    ours = {
        "Python": Call(tfckpt.freeze, path, target, outputs="output"),
        "command": command("freeze", path, "--outputs", "output", "-o", target),
    }
    return Race(
        ours, {"convert_variables_to_constants": Call(freeze_with_tensorflow, path, target)}
    )


@row("G7", "Load the constants of that frozen graph")
def load_constants():
    path = frozen_model()

    def parse():
        nodes = tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()).node
        return {n.name: tf.make_ndarray(n.attr["value"].tensor) for n in nodes if n.op == "Const"}

    ours = {"C": Driver("load", path), "Python": Call(tfckpt.load, path)}
    return Race(ours, {"make_ndarray": Call(parse)})

"""Graph transforms, and reading a frozen graph."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

import inputs
import ours
import peers
import tfckpt
from harness import Growth, Race, row
from sides import TARGET, Call, Driver, Process, command, plain_loop
from sweep import feature, numbered

GATHERED_ROWS = {"tiny": 1_000, "usual": 20_000_000, "large": 250_000_000}
LAYERS_AND_WIDTH = {"tiny": (2, 16), "usual": (48, 512), "large": (60, 2048)}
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


def count_tables(graph):
    return sum(
        node.op.startswith("HashTable") for node in tf.compat.v1.GraphDef.FromString(graph).node
    )


def sparsify_in_c(path):
    return Driver("read", "sparsify", path + ".pb", path)


def race(path, target=2):
    """The command alone also writes the new graph."""
    graph = Path(path + ".pb").read_bytes()
    transform = f'sparsify_gather(input_checkpoint="{path}")'.encode()
    options = {"outputs": "output", "input_checkpoint": path}
    sides = {
        "C": sparsify_in_c(path),
        "Python": Call(tfckpt.sparsify_gather, graph, **options).tallied(
            lambda result: count_tables(result.graph)
        ),
        "command": command("sparsify-gather", path + ".pb", *ours.flags(TARGET, options)).tallied(
            lambda _: count_tables(TARGET.read_bytes())
        ),
    }
    peer = Call(TransformGraphWithStringInputs, graph, b"ids", b"output", transform)
    loops = plain_loop("verify", inputs.files(path))
    size = len(tfckpt.sparsify_gather(graph, **options).graph)
    writing = Process("dd", "if=/dev/zero", f"of={TARGET}", f"bs={size}", "count=1", durable=True)
    rivals = {"transform_graph": peer.tallied(count_tables)}
    return Race(sides, rivals, target, loops, besides={"command": writing})


def growth(paths):
    return Growth({"C": {n: sparsify_in_c(path) for n, path in paths.items()}})


@row("G1", "Sparsify 200 variables of 10,000 rows")
def many_variables():
    return race(wide_model(200, 10_000, "VariableV2"), 100)


@feature("sparsify", usual=numbered("G2", "Sparsify one variable of 20M rows"))
def one_variable(size):
    return race(wide_model(1, GATHERED_ROWS[size], "VariableV2"))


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
def dense_model(path, size):
    """Square layers, as a checkpoint with its .meta file."""
    layers, width = LAYERS_AND_WIDTH[size]
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        flow = v1.placeholder(tf.float32, [None, width])
        for layer in range(layers):
            flow = tf.nn.relu(flow @ v1.get_variable(f"layer_{layer}", [width, width]))
        tf.identity(flow, "output")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, path)


def freeze_with_tensorflow(path, target):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(path + ".meta").restore(session, path)
        graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["output"])
    Path(target).write_bytes(graph.SerializeToString())


@inputs.cached
def frozen_model(path):
    freeze_with_tensorflow(dense_model("usual"), path)


@feature("freeze", usual=numbered("G6", "Freeze a model of 50 MB"))
def freeze(size):
    path = dense_model(size)
    return Race(
        ours.writes("freeze", path, TARGET, outputs="output"),
        {"convert_variables_to_constants": peers.durably(freeze_with_tensorflow, path, TARGET)},
        loops=plain_loop("copy", inputs.files(path)),
        output=TARGET,
    )


@row("G7", "Load the constants of that frozen graph")
def load_constants():
    path = frozen_model()

    def parse():
        nodes = tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()).node
        return {n.name: tf.make_ndarray(n.attr["value"].tensor) for n in nodes if n.op == "Const"}

    return Race(ours.loads(path), {"make_ndarray": Call(parse)})

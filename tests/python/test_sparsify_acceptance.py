"""The cases of TensorFlow's own transform. The graphs cannot run: nodes lack most attributes."""

import itertools

import numpy as np
import pytest

import tfckpt
from graphs import nodes_of, parse, value_of
from support import cli, cli_json

WEIGHT = np.array([[0.2], [0.000001], [1.2], [0.001]], np.float32)
FACTORS = (["Gather", "GatherV2"], ["Const", "VariableV2"], [None, "group_deps", "shared_inits"])


def build(tf, folder, gather_op, weight_op, init, parts, concat_values):
    """`parts` lists the names of each weight, its Identity and its gather."""
    graph = tf.compat.v1.GraphDef()

    def add(name, op, *inputs, value=None):
        node = graph.node.add(name=name, op=op, input=inputs)
        if value is not None:
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
        return node

    add("ids", "Const")
    add("linear/concat/axis", "Const")
    keys = [weight.split("/")[0] for weight, _, _ in parts]
    is_variable = weight_op != "Const"
    if is_variable:
        lists = ["save/RestoreV2/tensor_names", "save/RestoreV2/shape_and_slices"]
        add("save/Const", "Const")
        add(lists[0], "Const", value=keys)
        add(lists[1], "Const", value=["4 1 0,4:0,1"] * len(keys))
        add("save/RestoreV2", "RestoreV2", "save/Const", *lists)
        tf.raw_ops.SaveV2(
            prefix=str(folder / "ck"),
            tensor_names=keys,
            shape_and_slices=[""] * len(keys),
            tensors=[WEIGHT] * len(keys),
        )
    for (weight, read, gather), assign in zip(parts, ["Assign", "Assign_1"], strict=False):
        add(weight, weight_op, value=None if is_variable else WEIGHT).attr["dtype"].type = 1
        add(read, "Identity", weight)
        axis = [add(f"{gather}_axis", "Const", value=0).name] if gather_op == "GatherV2" else []
        add(gather, gather_op, read, "ids", *axis)
        if is_variable:
            zeros = f"{weight}/Initializer/zeros"
            shape, fill = add(f"{zeros}/shape_as_tensor", "Const"), add(f"{zeros}/Const", "Const")
            add(zeros, "Fill", shape.name, fill.name)
            add(f"{weight}/Assign", "Assign", weight, zeros)
            add(f"save/{assign}", "Assign", weight, "save/RestoreV2")
    values = [read for _, read, _ in parts] + [add(name, "Const").name for name in concat_values]
    add("concat/node", "ConcatV2", *values, "linear/concat/axis").attr["N"].i = len(values)
    if init:
        add(init, "NoOp", *(f"^{weight}/Assign" for weight, _, _ in parts if is_variable))
    return graph


def transform_and_check(tf, folder, gather_op, weight_op, init, parts, concat_values):
    graph = build(tf, folder, gather_op, weight_op, init, parts, concat_values)
    (folder / "in.pb").write_bytes(graph.SerializeToString())
    cli(
        "sparsify-gather",
        f"--in_graph={folder / 'in.pb'}",
        f"--out_graph={folder / 'out.pb'}",
        "--inputs=ids",
        "--outputs=" + ",".join(gather for _, _, gather in parts),
        *([f"--input_checkpoint={folder / 'ck'}"] if weight_op != "Const" else []),
        *([f"--group_init_node={init}"] if init == "shared_inits" else []),
    )
    nodes = nodes_of(parse((folder / "out.pb").read_bytes()))

    def check(name, op, *inputs, value=None):
        assert nodes[name].op == op
        assert nodes[name].input[: len(inputs)] == list(inputs)
        if value is not None:
            np.testing.assert_array_equal(value_of(nodes[name]), value, strict=True)

    check("ids", "Const")
    check(init or "group_deps", "NoOp")
    assert sorted(nodes[init or "group_deps"].input) == [
        f"^{w}/InitializeTable" for w, _, _ in parts
    ]
    for w, _, g in parts:
        assert not [name for name in nodes if name.startswith((f"{w}/Assign", f"{w}/Initializer"))]
        check(f"{w}/indices", "Const", value=np.int64([0, 2, 3]))
        check(f"{w}/values", "Const", value=np.float32([0.2, 1.2, 0.001]))
        check(f"{w}/HashTable", "HashTable")
        lists = [f"{w}/indices", f"{w}/values"]
        check(f"{w}/InitializeTable", "InitializeTable", f"{w}/HashTable", *lists)
        check(f"{g}/LookupTableFind", "LookupTableFind", f"{w}/HashTable", "ids", f"{g}/Const")
        check(f"{g}/Const", "Const", value=np.float32(0))
        check(f"{g}/ExpandDims/Const", "Const", value=np.int32(-1))
        check(g, "ExpandDims", f"{g}/LookupTableFind")
    return nodes


@pytest.mark.parametrize("values", [2, 3])
@pytest.mark.parametrize("factors", list(itertools.product(*FACTORS)), ids=str)
def test_single_partition(tf, tmp_path, factors, values):
    others = ["concat/input/node", "concat/input/node_2"][: values - 1]
    nodes = transform_and_check(tf, tmp_path, *factors, [("w/part_1", "w/read", "gather")], others)
    concat = nodes["concat/node"]
    if values == 2:
        assert (concat.op, concat.input) == ("Identity", others)
    else:
        assert (concat.op, concat.input) == ("ConcatV2", [*others, "linear/concat/axis"])
        assert concat.attr["N"].i == 2
    assert ("linear/concat/axis" in nodes) == (values == 3)


@pytest.mark.parametrize("factors", list(itertools.product(*FACTORS)), ids=str)
def test_multiple_partitions(tf, tmp_path, factors):
    parts = [(f"w{i}/part_1", f"w{i}/part_1/read", f"gather{i}") for i in (1, 2)]
    nodes = transform_and_check(tf, tmp_path, *factors, parts, [])
    assert not {"concat/node", "linear/concat/axis"} & nodes.keys()


def test_slice_read(tf, tmp_path):
    prefix, spec = str(tmp_path / "ck"), "4 1 0,2:0,1"
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=["w"], shape_and_slices=[spec], tensors=[WEIGHT[:2]]
    )
    for name in ("w/part_0", "w/part_0:0", "w"):
        found = tfckpt.read_variable(prefix, name, spec)
        np.testing.assert_array_equal(found, WEIGHT[:2], strict=True)
    printed = cli_json("read-variable", prefix, "w/part_0", spec)
    np.testing.assert_array_equal(np.float32(printed["values"]), WEIGHT[:2])

    with pytest.raises(tfckpt.IncompleteError):
        tfckpt.read_variable(prefix, "w/part_1", "4 1 2,2:0,1")
    with pytest.raises(ValueError, match=r"does not fit its shape, \[4, 1\]"):
        tfckpt.read_variable(prefix, "w/part_0", "5 1 0,2:0,1")
    with pytest.raises(KeyError, match="'v' not found"):
        tfckpt.read_variable(prefix, "v/part_0", spec)


def test_a_variable_that_only_looks_like_a_part():
    arrays = {"body/part_size": np.int32(7), "body": np.int32(1)}
    assert tfckpt.read_variable(arrays, "body/part_size") == 7


def test_variables_that_claim_one_output_are_told_apart_by_name(tf, tmp_path):
    parts = [(f"w{i}/part_1", f"w{i}/read", f"gather{i}") for i in (1, 2)]
    graph = build(tf, tmp_path, "Gather", "VariableV2", None, parts, [])
    result = tfckpt.sparsify_gather(
        graph, outputs="gather1,gather2", input_checkpoint={"w1": WEIGHT, "w2": WEIGHT[::-1]}
    )
    assert value_of(nodes_of(parse(result))["w2/part_1/indices"]).tolist() == [0, 1, 3]

"""A graph's constants as a checkpoint, and its text form, against TensorFlow's parsers."""

import hashlib
import json
import struct

import ml_dtypes
import numpy as np
import pytest
from google.protobuf import text_format

import tfckpt
from graphs import assert_same, building, parse, session, v1, value_of
from support import COMMAND, cli, cli_json, corpus_samples, peak_memory

DTYPES = [np.dtype(code) for code in "efdbhilBHIL?FD"]
DTYPES += [np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.float8_e5m2), np.dtype(object)]


def const(tensor):
    value = f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}'
    return f'node {{ name: "c" op: "Const" {value} }}'


def wrapped(graph_def):
    """The graph as each of the three messages."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    meta = v1().MetaGraphDef(graph_def=graph_def, meta_info_def={"meta_graph_version": "v1"})
    return [graph_def, meta, SavedModel(saved_model_schema_version=1, meta_graphs=[meta])]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_form_of_value(tf, dtype):
    numbers = np.arange(-3, 900)
    values = numbers.astype(bytes).astype(object) if dtype.kind == "O" else numbers.astype(dtype)
    graph_def = v1().GraphDef()

    def add(name, count, shape):
        """A list of `count` values, whatever the shape needs."""
        tensor = graph_def.node.add(name=name, op="Const").attr["value"].tensor
        for value in values[:count]:
            one = tf.make_tensor_proto(np.array(value, dtype))
            one.float8_val = tensor.float8_val + one.float8_val
            tensor.MergeFrom(one)
        tensor.dtype = tf.as_dtype(dtype).as_datatype_enum
        tensor.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())

    for count, shape in [(0, [2, 3]), (1, []), (1, [5]), (4, [2, 2]), (6, [2]), (5, [300, 400])]:
        add(f"list_{count}_{len(shape)}", count, shape)
    add("empty", 0, [0, 3])
    graph_def.node.add(name="all", op="Const").attr["value"].tensor.CopyFrom(
        tf.make_tensor_proto(values)
    )
    expected = {
        node.name: np.array(
            tf.io.parse_tensor(node.attr["value"].tensor.SerializeToString(), dtype).numpy(), dtype
        )
        for node in graph_def.node
    }
    for message in wrapped(graph_def):
        for contents in (message.SerializeToString(), text_format.MessageToBytes(message)):
            found = tfckpt.load(contents)
            assert found.keys() == expected.keys()
            assert_same([found[name] for name in expected], list(expected.values()))


def test_strings_as_content_and_numbers_in_several_runs():
    shape = "tensor_shape { dim { size: 3 } }"
    joined = const(rf'dtype: DT_STRING {shape} tensor_content: "\001\000\002abc"')
    assert tfckpt.load(joined.encode())["c"].tolist() == [b"a", b"", b"bc"]
    apart = const(f"int64_val: -1 dtype: DT_INT64 int64_val: 300 {shape}")
    assert tfckpt.load(apart.encode())["c"].tolist() == [-1, 300, 300]


def test_numbers_one_to_a_field_and_variants(tf):
    def field(number, contents):
        return bytes([number << 3 | 2, len(contents)]) + contents

    shape = field(2, tf.TensorShape([3]).as_proto().SerializeToString())
    tensor = b"\x08\x01" + shape + b"".join(b"\x2d" + struct.pack("<f", x) for x in (1, 2))
    attr = field(1, b"value") + field(2, field(8, tensor))
    graph = field(1, field(1, b"c") + field(2, b"Const") + field(5, attr))
    assert tfckpt.load(graph)["c"].tolist() == value_of(parse(graph).node[0]).tolist() == [1, 2, 2]

    text = const('dtype: DT_VARIANT variant_val { type_name: "t" metadata: "m" }')
    (variant,) = text_format.Parse(text, v1().GraphDef()).node[0].attr["value"].tensor.variant_val
    assert tfckpt.load(text.encode())["c"].item() == variant.SerializeToString()


def test_a_short_list_is_expanded_only_as_it_is_read(tmp_path):
    path = tmp_path / "huge.pbtxt"
    dims = "dim { size: 1000000 } " * 2
    path.write_text(const(f"dtype: DT_FLOAT tensor_shape {{ {dims} }} float_val: [1, 2]"))
    assert cli_json("ls", path)["tensors"][0]["bytes"] == 4e12
    assert peak_memory(COMMAND, "show", path) < 16e6
    with tfckpt.open(path) as graph:
        assert graph["c"][:2, :2].tolist() == [[1, 2], [2, 2]]
    with path.open("a") as text:
        text.write('node { name: "g" op: "Gather" input: ["c", "i"] } node { name: "i" }')
    assert "too large" in tfckpt.sparsify_gather(path, outputs="g").weights[0].skipped


def test_text_as_people_write_it():
    text = (
        "\ufeff# a licence\r\n"
        + "# that is long\r\n" * 200
        + """node: < name: 'a' "/\\x62\\143", op: "Const"; attr [{ key: "value" value: { tensor {
            dtype: 1 tensor_shape { dim [{ size: 0x2 }, { size: 03 }] }
            float_val: [1.5f, -inf, 1e-3] float_val: -0.0, float_val: 1e40 } } }] >\r\n"""
    )
    theirs = text_format.Parse(text.lstrip("\ufeff"), v1().GraphDef())
    assert_same([tfckpt.load(text.encode())["a/bc"]], [value_of(theirs.node[0])])


def sample_texts(field):
    if field.enum_type:
        return [value.name for value in field.enum_type.values]
    samples = {field.CPPTYPE_STRING: r'"\303\251\n"', field.CPPTYPE_BOOL: "true"}
    samples |= dict.fromkeys([field.CPPTYPE_UINT32, field.CPPTYPE_UINT64], "4000000000")
    return [samples.get(field.cpp_type, "-7")]


def every_field(message):
    """Texts that each set one field of a message that this one can hold, by the shortest way."""
    waiting, seen = [(message, "%s")], {message}
    for holder, frame in waiting:
        for field in holder.fields:
            if not field.message_type:
                yield from (frame % f"{field.name}: {text}" for text in sample_texts(field))
            elif field.name != "object_graph_def":
                yield frame % f"{field.name} {{}}"
                if field.message_type not in seen:
                    seen.add(field.message_type)
                    waiting.append((field.message_type, frame % f"{field.name} {{ %s }}"))


def test_text_carries_every_field_of_tensorflows_schema():
    kind, checked = v1().MetaGraphDef, 0
    start = 'graph_def { node { name: "out" op: "NoOp" } } '
    for text in every_field(kind.DESCRIPTOR):
        if "node { input:" not in text:
            result = tfckpt.sparsify_gather((start + text).encode(), outputs="out")
            assert parse(result, kind) == text_format.Merge(start + text, kind()), text
            checked += 1
    assert checked > 300


def test_unknown_fields():
    unknown = b"\xfa\x07\x03new"
    graph_def = text_format.Parse(
        const("dtype: DT_FLOAT tensor_shape { dim { size: 2 } }"), v1().GraphDef()
    )
    graph_def.node.add(name="ids", op="Placeholder")
    gather = graph_def.node.add(name="out", op="Gather", input=["c", "ids"])
    for part in (graph_def, graph_def.versions, graph_def.node[1], gather):
        part.MergeFromString(unknown)
    model = wrapped(graph_def)[-1]
    for part in (model, model.meta_graphs[0]):
        part.MergeFromString(unknown)
    result = tfckpt.sparsify_gather(model, outputs="out")
    assert (result.weights[0].skipped, result.graph.count(unknown)) == (None, 6)

    text = (const("dtype: DT_INT32 int_val: 4") + "\nnode { novelty { a: [1, 2] } }").encode()
    assert tfckpt.load(text)["c"] == 4
    with pytest.raises(tfckpt.UnsupportedError, match="line 2: 'novelty' is not known"):
        tfckpt.freeze(text, outputs="c")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (const("dtype: DT_FLOAT")[:-2], "truncated"),
        (const("int_val: 2147483648"), "line 1: expected an integer"),
        (const('dtype: DT_FLOAT tensor_content: "abc"'), "stored in 3 bytes"),
        (const("dtype: DT_COMPLEX64 scomplex_val: 1"), "cut off"),
        (const("dtype: DT_FLOAT tensor_shape { unknown_rank: true }"), "rank is unknown"),
        (const("dtype: DT_FLOAT") * 2, "'c'"),
        (const("variant_val { tensors { " * 60), "nest more than 100"),
        ("version: 3\nservices:\n", "not a checkpoint"),
        ("node: 18\n", "not a checkpoint"),
        ('model_checkpoint_path: "a"\n', "not a checkpoint"),
    ],
)
def test_bad_text(text, words):
    with pytest.raises(tfckpt.Error, match=words):
        tfckpt.load(text.encode())


def test_the_commands_take_a_graph(tf, tmp_path):
    weights = np.arange(5000, dtype=np.float32)
    with building():
        output = tf.constant(weights, name="w") + v1().placeholder(np.float32, name="x")
        with session() as running:
            v1().saved_model.simple_save(
                running, str(tmp_path / "model"), {"x": output}, {"y": output}
            )
        path = tmp_path / "frozen.pb"
        path.write_bytes(v1().get_default_graph().as_graph_def().SerializeToString())
    assert cli_json("ls", tmp_path / "model")["format"] == "graphdef"
    cli("diff", path, tmp_path / "model")
    cli("convert", path, "-o", tmp_path / "ck")
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "ck"), "w"), weights)
    path.write_bytes(path.read_bytes()[:3000])
    assert "truncated" in cli("ls", path, status=2).stderr


def digest(array):
    if array.dtype != object:
        return hashlib.sha256(array.tobytes()).hexdigest()
    return hashlib.sha256(b"".join(struct.pack("<Q", len(s)) + s for s in array.flat)).hexdigest()


@pytest.mark.corpus
def test_published_graphs():
    checked = 0
    for sample in corpus_samples("public"):
        expected = json.loads((sample / "expected.json").read_text())
        if expected.get("format") == "graphdef":
            with tfckpt.open(sample / expected["path"]) as graph:
                assert expected["tensors"] == {
                    name: {"dtype": t.dtype, "shape": list(t.shape), "sha256": digest(t[...])}
                    for name, t in graph.items()
                }
            checked += 1
    assert checked >= 5

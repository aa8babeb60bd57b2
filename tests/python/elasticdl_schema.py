"""ElasticDL's five layouts, as messages of the protobuf runtime, which is our oracle for them."""

import hashlib
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# "*" is repeated, and "{}" a map from strings.
MESSAGES = {
    "Dim": {1: "size int64"},
    "Shape": {2: "dim *Dim"},
    "TensorProto": {1: "dtype int32", 2: "tensor_shape Shape", 4: "tensor_content bytes"},
    "Slices": {1: "concat_tensors TensorProto", 2: "ids *int64"},
    "Info": {1: "name string", 2: "dim int64", 3: "initializer string", 4: "dtype int32"},
    "OldestTensor": {1: "dim *int32", 2: "content bytes", 3: "indices *int32", 4: "dtype int32"},
    "Tensor": {
        1: "name string",
        2: "dim *int64",
        3: "content bytes",
        4: "indices *int64",
        5: "dtype int32",
    },
    "Oldest": {1: "version int32", 2: "param {}OldestTensor"},
    "List": {1: "version int32", 2: "param *Tensor", 3: "infos *Info"},
    "FirstMaps": {
        1: "version int32",
        3: "infos *Info",
        4: "dense {}TensorProto",
        5: "tables {}Slices",
    },
    "Newest": {
        1: "version int32",
        2: "infos *Info",
        3: "dense {}TensorProto",
        4: "tables {}Slices",
    },
}
OWN_CODES = {
    name: code
    for code, name in enumerate(
        ["int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool"], 1
    )
}
TF_CODES = {"float32": 1, "float64": 2, "int32": 3, "int16": 5, "int8": 6, "int64": 9, "bool": 10}
LAYOUTS = ["oldest", "2019", "2019 with TensorFlow's codes", "first maps", "2020"]


def _add_field(message, number, name, kind):
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if kind[0] in "*{" else field.LABEL_OPTIONAL
    if kind.startswith("{}"):
        entry = message.nested_type.add(name=f"{name.title()}Entry")
        entry.options.map_entry = True
        _add_field(entry, 1, "key", "string")
        _add_field(entry, 2, "value", kind[2:])
        kind = entry.name
    kind = kind.lstrip("*")
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = field.TYPE_MESSAGE, kind


def _build_pool():
    file = descriptor_pb2.FileDescriptorProto(name="elasticdl.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field in fields.items():
            _add_field(message, number, *field.split())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def new(name, /, **fields):
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))(**fields)


def parse(name, data):
    return type(new(name)).FromString(data)


def shard_of_name(name, shards):
    return int(hashlib.sha256(name.encode()).hexdigest(), 32) % shards


def tensor(name, array, ids=(), codes=OWN_CODES):
    fields = {"dim": array.shape, "content": array.tobytes(), "dtype": codes[array.dtype.name]}
    return new("Tensor", name=name, indices=ids, **fields)


def tensor_proto(array):
    shape = new("Shape", dim=[new("Dim", size=size) for size in array.shape])
    code = TF_CODES[array.dtype.name]
    return new("TensorProto", dtype=code, tensor_shape=shape, tensor_content=array.tobytes())


def model(layout, version, dense, tables, initializer="uniform"):
    """One shard's message. `tables` maps names to a list of ids and an array of rows."""
    infos = [
        new("Info", name=name, dim=rows.shape[1], initializer=initializer)
        for name, (_, rows) in tables.items()
    ]
    if layout == "oldest":
        parts = {name: tensor(name, array) for name, array in dense.items()}
        parts = {
            name: new("OldestTensor", dim=part.dim, content=part.content, dtype=part.dtype)
            for name, part in parts.items()
        }
        return new("Oldest", version=version, param=parts)
    if layout.startswith("2019"):
        codes = OWN_CODES if layout == "2019" else TF_CODES
        parts = [tensor(name, array, codes=codes) for name, array in dense.items()]
        parts += [tensor(name, rows, ids, codes) for name, (ids, rows) in tables.items()]
        return new("List", version=version, param=parts, infos=infos)
    for info, (_, rows) in zip(infos, tables.values(), strict=True):
        info.dtype = TF_CODES[rows.dtype.name]
    return new(
        "Newest" if layout == "2020" else "FirstMaps",
        version=version,
        infos=infos,
        dense={name: tensor_proto(array) for name, array in dense.items()},
        tables={
            name: new("Slices", concat_tensors=tensor_proto(rows), ids=ids)
            for name, (ids, rows) in tables.items()
        },
    )


def share(shard, shards, dense, tables):
    """What one server holds of a model whose ids are arrays."""
    mine = {name: a for name, a in dense.items() if shard_of_name(name, shards) == shard}
    masks = {name: ids % shards == shard for name, (ids, _) in tables.items()}
    return mine, {
        name: (ids[masks[name]].tolist(), rows[masks[name]]) for name, (ids, rows) in tables.items()
    }


def shard_path(root, version, shard, shards):
    return Path(root, f"version-{version}", f"variables-{shard}-of-{shards}.ckpt")


def write(root, layout, version, shards, dense, tables, **options):
    """Writes a version as upstream's servers do, and returns its folder."""
    for shard in range(shards):
        path = shard_path(root, version, shard, shards)
        path.parent.mkdir(parents=True, exist_ok=True)
        message = model(layout, version, *share(shard, shards, dense, tables), **options)
        path.write_bytes(message.SerializeToString())
    return path.parent


def rows_of(slices):
    """The ids and the float32 rows of a Slices message."""
    shape = [dim.size for dim in slices.concat_tensors.tensor_shape.dim]
    return slices.ids, np.frombuffer(slices.concat_tensors.tensor_content, np.float32).reshape(
        shape
    )

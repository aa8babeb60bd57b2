"""Random tensors, and TensorFlow's own save and restore ops to try them on."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from checkpoints import save_slices
from support import tensorflow

V1_DTYPES = [
    "float32",
    "float64",
    "int32",
    "uint8",
    "int16",
    "int8",
    "string",
    "complex64",
    "int64",
    "bool",
    "qint8",
    "quint8",
    "qint32",
    "uint16",
    "complex128",
    "float16",
]
V2_DTYPES = [
    *V1_DTYPES,
    *[
        "bfloat16",
        "qint16",
        "quint16",
        "uint32",
        "uint64",
        "float8_e5m2",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
    ],
    *["float8_e4m3b11fnuz", "float8_e5m2fnuz", "int4", "uint4"],
]


class Piece(NamedTuple):
    """A tensor, or the box of it that `extents` gives as (start, length) pairs or None for "-"."""

    name: str
    dtype: str
    whole: np.ndarray
    extents: tuple | None = None

    @property
    def index(self):
        pairs = self.extents or ()
        return (*(slice(pair and pair[0], pair and sum(pair)) for pair in pairs), ...)

    @property
    def slice(self):
        return ":".join("{},{}".format(*pair) if pair else "-" for pair in self.extents)

    @property
    def spec(self):
        return " ".join([*map(str, self.whole.shape), self.slice]) if self.extents else ""


def random_values(rng, dtype, shape):
    """Any bit pattern that the dtype allows, with numbers of every length."""
    count = int(np.prod(shape, dtype=np.int64))
    if dtype == "string":
        values = np.empty(count, object)
        values[:] = [rng.bytes(size) for size in rng.choice([0, 1, 5, 130], count)]
    elif dtype == "bool":
        values = rng.integers(0, 2, count).astype(bool)
    elif dtype in ("int4", "uint4"):
        values = rng.integers(0, 16, count, np.uint8).view(getattr(ml_dtypes, dtype))
    else:
        plain = np.dtype(getattr(ml_dtypes, dtype, dtype.removeprefix("q")))
        values = np.frombuffer(rng.bytes(count * plain.itemsize), plain)
        if plain.kind in "iu":
            values = values >> rng.integers(0, 8 * plain.itemsize, count).astype(plain)
    return values.reshape(shape)


def random_box(rng, shape):
    starts = [int(rng.integers(size)) for size in shape]
    return tuple(
        (start, int(rng.integers(1, size - start + 1)))
        for start, size in zip(starts, shape, strict=True)
    )


def random_tiling(rng, shape, cuts):
    """Boxes that cover the shape and form no grid, in no order, with either spelling of "all"."""
    boxes = [[(0, size) for size in shape]]
    for _ in range(cuts):
        box, axis = boxes[rng.integers(len(boxes))], rng.integers(len(shape))
        start, length = box[axis]
        if length > 1:
            cut = int(rng.integers(1, length))
            boxes.append([*box[:axis], (start + cut, length - cut), *box[axis + 1 :]])
            box[axis] = (start, cut)
    rng.shuffle(boxes)
    return [
        tuple(
            None if pair[1] == size and rng.integers(2) else pair
            for pair, size in zip(box, shape, strict=True)
        )
        for box in boxes
    ]


def random_pieces(rng, name, dtype, most_cuts=8):
    shape = tuple(int(size) for size in rng.integers(0, 7, rng.integers(0, 5)))
    whole = random_values(rng, dtype, shape)
    if not shape or not whole.size or not rng.integers(3):
        return [Piece(name, dtype, whole)]
    return [Piece(name, dtype, whole, box) for box in random_tiling(rng, shape, most_cuts)]


def _to_tensor(piece):
    tf = tensorflow()
    values = np.array(piece.whole[piece.index], order="C")
    if piece.dtype == "string":
        return tf.constant(values, tf.string)
    return tf.constant(values.view(tf.as_dtype(piece.dtype).as_numpy_dtype))


def save(path, pieces, format):
    names, specs = [piece.name for piece in pieces], [piece.spec for piece in pieces]
    tensors = [_to_tensor(piece) for piece in pieces]
    save_slices(path, names, specs, tensors, {"tf-v1": 1, "tf-v2": 2}[format])


def restore(path, name, dtype, spec=""):
    tf = tensorflow()
    (tensor,) = tf.raw_ops.RestoreV2(
        prefix=str(path), tensor_names=[name], shape_and_slices=[spec], dtypes=[tf.as_dtype(dtype)]
    )
    return np.asarray(tensor.numpy(), object if dtype == "string" else None)


def assert_same(actual, expected):
    """Bit for bit, so that NaNs count too."""
    actual = np.asarray(actual, object if expected.dtype == object else None)
    assert actual.shape == expected.shape
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def files_of(folder, stem):
    """The contents of a checkpoint's files, by what follows its name."""
    return {path.name.removeprefix(stem): path.read_bytes() for path in folder.glob(stem + "*")}

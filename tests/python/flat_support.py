"""What the tests of safetensors and npz share."""

import io
import zipfile

import ml_dtypes
import numpy as np

import tfckpt

NUMPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (5,), (2, 0, 3), (3, 4, 2)]


def random_array(dtype, shape, seed=0):
    """Any bit patterns, NaNs among them."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.random.default_rng(seed).integers(2 if dtype.kind == "b" else 256, size=size)
    return raw.astype("u1").view(dtype).reshape(shape)


def arrays_of(dtypes):
    return {
        f"{np.dtype(dtype).name}/{i}": random_array(dtype, shape, i)
        for dtype in dtypes
        for i, shape in enumerate(SHAPES)
    }


def misfits():
    """Tensors that one format or both cannot hold as they are."""
    return {
        "w": np.array([1, 2], "f4"),
        "brain": np.array([1], ml_dtypes.bfloat16),
        "nibble": np.array([3], ml_dtypes.int4),
        "pair": np.array([1 + 2j], "c16"),
        "words": np.array([b"ab", b"", b"\xff\0"], object),
        "opaque": np.array([tfckpt.Variant(b"v")], object),
        "__tfckpt__": np.array([7], "u1"),
        "\udcff": np.array([8], "u1"),
    }


def assert_same(got, expected):
    assert sorted(got) == sorted(expected)
    for name, array in expected.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        if array.dtype == object:
            assert got[name].tolist() == array.tolist(), name
            assert list(map(type, got[name].flat)) == list(map(type, array.flat)), name
        else:
            assert got[name].tobytes() == array.tobytes(), name


def archive(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as opened:
        opened.comment = b"a comment"
        for name, contents in members.items():
            opened.writestr(name, contents)
    return file.getvalue()

"""TensorFlow's dtypes as NumPy's, and back."""

from typing import Any, TypeAlias

import numpy as np

from ._errors import InvalidArgumentError, UnsupportedError, WrongTypeError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_NUMPY = frozenset(
    {"bool", "float16", "float32", "float64", "complex64", "complex128"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)
_ML_DTYPES = frozenset(
    {"bfloat16", "int4", "uint4", "int2", "uint2", "float4_e2m1fn"}
    | {f"float8_{kind}" for kind in ("e5m2", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")}
)
# NumPy lacks these. They load as a plain dtype whose metadata remembers what they were.
TAGGED = {
    "qint8": "int8",
    "quint8": "uint8",
    "qint16": "int16",
    "quint16": "uint16",
    "qint32": "int32",
    "variant": "object",
}
_TAG = "tfckpt"


class Variant(bytes):
    """An element of a variant tensor: a serialized VariantTensorDataProto, kept opaque."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Variant({super().__repr__()})"


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype of the arrays that a tensor loads as."""
    if name in _NUMPY:
        return np.dtype(name)
    if name == "string":
        return np.dtype(object)
    if name in TAGGED:
        return np.dtype(TAGGED[name], metadata={_TAG: name})
    if name in _ML_DTYPES:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    raise UnsupportedError(f"a tensor of dtype {name} has no values to read")


def dtype_name(dtype: np.dtype[Any]) -> str | None:
    """TensorFlow's name for a NumPy dtype, if it has one."""
    # TensorFlow spells a quantized type as a record with one field of that name.
    field = dtype.names[0] if dtype.names and len(dtype.names) == 1 else None
    tag, plain = (field, dtype[0]) if field else (dict(dtype.metadata or ()).get(_TAG), dtype)
    if tag in TAGGED and TAGGED[tag] == plain.name:
        return str(tag)
    if dtype.kind in "OSUT":
        return "string"
    name = dtype.name
    return name if name in _NUMPY or name in _ML_DTYPES else None


def spell_dtype(dtype: Any) -> str:
    """The name of a dtype given as text, or as NumPy's, TensorFlow's or PyTorch's."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    if hasattr(dtype, "as_datatype_enum"):
        return str(dtype.name)
    try:
        name = dtype_name(np.dtype(dtype))
    except TypeError:
        name = None
    if name is None:
        raise WrongTypeError(f"{dtype!r} is not a dtype that a checkpoint can hold")
    return name


def _keeps_values(given: Array, converted: Array, name: str) -> Any:
    if "int" in name or name == "bool":
        return converted == given
    if name == "float4_e2m1fn":  # it has no infinity, so what would round past 6 stops there
        return np.abs(given) < 7
    return np.isfinite(converted) == np.isfinite(given)


def as_dtype(array: Array, name: str) -> Array:
    """Converts values, which for a float dtype may round them; any other change is an error."""
    dtype = numpy_dtype(name)
    is_text, is_complex = array.dtype.kind in "OSUT", array.dtype.kind == "c"
    if is_text != dtype.hasobject or (is_complex and dtype.kind != "c"):
        raise WrongTypeError(f"{name} cannot hold values of dtype {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C", copy=False)
        if not (is_text or converted is array or np.all(_keeps_values(array, converted, name))):
            raise InvalidArgumentError(f"the values do not fit in {name}")
    return converted

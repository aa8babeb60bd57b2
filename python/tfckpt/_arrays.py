"""Other people's arrays as NumPy's, and NumPy's as PyTorch's, without copying."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._dtypes import TAGGED, Array, dtype_name, numpy_dtype, spell_dtype
from ._errors import InvalidArgumentError, OutOfRangeError, WrongTypeError


def int64_array(values: object, what: str) -> Array:
    """Row numbers or ids, of any shape, as the extension takes them."""
    array = np.asarray(list(values) if isinstance(values, range) else values)
    if array.size and array.dtype.kind not in "iu":
        raise WrongTypeError(f"{what} must be 64-bit integers, not {array.dtype}")
    if array.size and array.dtype == np.uint64 and array.max() > np.iinfo(np.int64).max:
        raise OutOfRangeError(f"{what} must fit in int64, which {array.max()} does not")
    return np.require(array, np.int64, ["C", "A"])


def _from_torch(torch: Any, tensor: Any) -> Array:
    if tensor.is_quantized or tensor.layout != torch.strided:
        raise TypeError("a quantized or sparse PyTorch tensor needs dequantize() or to_dense()")
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_floating_point() and tensor.element_size() <= 2:  # NumPy lacks most of these
        bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.int8)
        return np.asarray(bits.numpy()).view(numpy_dtype(spell_dtype(tensor.dtype)))
    return np.asarray(tensor.numpy())


def _holds(items: Any, kinds: tuple[type, ...]) -> bool:
    """Whether any leaf of nested lists, or any array among them, is of those kinds."""
    types = set(map(type, items))
    if any(issubclass(kind, kinds) for kind in types):
        return True
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in types):
        return False
    return any(
        issubclass(item.dtype.type, kinds)
        if isinstance(item, np.ndarray)
        else isinstance(item, list | tuple) and _holds(item, kinds)
        for item in items
    )


def _from_list(items: Any) -> Array:
    if _holds(items, (str, bytes)):
        return np.array(items, object)  # NumPy's string types would drop trailing NULs
    array = np.asarray(items)
    exact = np.abs(array).max(initial=0) < 2**53 if array.dtype == np.float64 else True
    if not exact and _holds(items, (int,)) and not _holds(items, (float, np.floating)):
        raise ValueError("no one integer dtype holds all of its values")
    return array


def to_numpy(value: Any) -> Array:
    """Any array as NumPy's, with text as objects."""
    torch, masked = sys.modules.get("torch"), sys.modules.get("numpy.ma")
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    tf = sys.modules.get("tensorflow")
    if tf and isinstance(value, tf.Variable):
        value = value.value()  # its own conversion would copy
    if masked and isinstance(value, masked.MaskedArray) and masked.is_masked(value):
        raise TypeError("a checkpoint cannot hold a mask; use filled()")
    if isinstance(value, Mapping):
        raise TypeError("it is a mapping, not an array; flatten nested mappings first")
    if isinstance(value, str | bytes | bytearray):
        return np.array(bytes(value) if isinstance(value, bytearray) else value, object)
    if isinstance(value, list | tuple):
        return _from_list(value)
    array = np.asarray(value)
    if array.dtype.kind in "SUT":
        return array.astype(object)
    declared = getattr(getattr(value, "dtype", None), "name", None)  # TensorFlow's
    return array.view(numpy_dtype(declared)) if declared in TAGGED else array


def _is_array(value: object) -> bool:
    """Other containers, such as a data frame, may have `ids` that mean something else."""
    return isinstance(value, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)))


def adapt(name: str, value: Any) -> tuple[Array, str, Array | None]:
    """A value to save as its array, its dtype and its ids.

    An embedding table has a method `_ids_and_rows`, or is an array with the attribute `ids`.
    """
    if hasattr(value, "_ids_and_rows"):
        ids, value = value._ids_and_rows()
    else:
        ids = getattr(value, "__dict__", {}).get("ids") if _is_array(value) else None
    try:
        array = to_numpy(value)
    except (TypeError, ValueError, NotImplementedError, RecursionError) as error:
        raise WrongTypeError(f"tensor {name!r}: {error}") from error
    dtype = dtype_name(array.dtype)
    if dtype is None:
        raise WrongTypeError(f"tensor {name!r}: a checkpoint cannot hold dtype {array.dtype}")
    if array.dtype.names:
        array = array[dtype]
    if ids is not None:
        ids = int64_array(ids, "ids")
        if ids.ndim != 1 or ids.shape != array.shape[:1]:
            raise InvalidArgumentError(f"tensor {name!r} needs one id for each row")
    return array, dtype, ids


def to_torch(torch: Any, array: Array) -> Any:
    """A PyTorch tensor over the same memory; the array itself if PyTorch lacks its dtype."""
    dtype = array.dtype
    if dtype.type.__module__ == "numpy" and not dtype.hasobject:
        tensor = torch.from_numpy(array)
    elif "float" in dtype.name and hasattr(torch, dtype.name):
        tensor = torch.from_numpy(array.view(f"i{dtype.itemsize}")).view(getattr(torch, dtype.name))
    else:
        return array
    if hasattr(array, "ids"):
        tensor.ids = torch.from_numpy(array.ids)
    return tensor

"""Machine operations on byte arrays that numba has no spelling for.

Like indexing, they check bounds only under NUMBA_BOUNDSCHECK. Kernels in other files cache them,
so clear `__pycache__` after an edit.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 32


def _address(context: Any, builder: Any, type_: Any, array: Any, index: Any, size: Any) -> Any:
    fields = context.make_array(type_)(context, builder, array)
    if context.enable_boundscheck:
        limit = builder.add(fields.nitems, size.type(1))
        for bound in (index, size, builder.add(index, size)):
            cgutils.do_boundscheck(context, builder, bound, limit)
    return builder.gep(fields.data, [index])


def _load(context: Any, builder: Any, signature: Any, arguments: Any, loaded: Any) -> Any:
    size = ir.IntType(64)(context.get_abi_sizeof(loaded))
    address = _address(context, builder, signature.args[0], arguments[0], arguments[1], size)
    return builder.load(builder.bitcast(address, loaded.as_pointer()), align=1)


def _load_word(_typing: Any, text: Any, position: Any) -> Any:
    """The eight bytes at `position`, the first lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, ir.IntType(64))

    return types.int64(text, types.int64), generate


def _count_plain(_typing: Any, text: Any, position: Any) -> Any:
    """How many of the next `LANES` bytes precede a quote, backslash, control or non-ASCII byte."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), LANES)
        chunk = _load(context, builder, signature, arguments, vector)
        quote, backslash, space = (ir.Constant(vector, [ord(byte)] * LANES) for byte in '"\\ ')
        special = builder.or_(
            builder.icmp_signed("<", chunk, space),  # Non-ASCII bytes are negative.
            builder.or_(
                builder.icmp_signed("==", chunk, quote), builder.icmp_signed("==", chunk, backslash)
            ),
        )
        bits = builder.bitcast(special, ir.IntType(LANES))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.int64(text, types.int64), generate


def _copy_bytes(_typing: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """`target[at : at + size] = source[start : start + size]`, without making slices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, at, source, start, size = arguments
        to = _address(context, builder, signature.args[0], target, at, size)
        origin = _address(context, builder, signature.args[2], source, start, size)
        cgutils.raw_memcpy(builder, to, origin, size, 1)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


load_word = intrinsic(_load_word)
count_plain = intrinsic(_count_plain)
copy_bytes = intrinsic(_copy_bytes)

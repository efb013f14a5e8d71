"""Machine operations on byte arrays that numba has no spelling for.

Like indexing, they check bounds only under NUMBA_BOUNDSCHECK. Kernels in other files cache them,
so clear `__pycache__` after an edit.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from stylobate.runtime.kernels import inlined

LANES = 32
LINE_BYTES = 64  # Of the processor's cache.

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(ir.IntType(8), LANES)


class _Call:
    """Generates the code of one call, whose arguments are known by position."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.arguments = context, builder, arguments
        self._types = signature.args

    def address(self, array: int, size: Any) -> Any:
        """Of `size` items of an array argument, from the index that is the next argument."""
        builder, index = self.builder, self.arguments[array + 1]
        fields = self.context.make_array(self._types[array])(
            self.context, builder, self.arguments[array]
        )
        if self.context.enable_boundscheck:
            limit = builder.add(fields.nitems, _WORD(1))
            for bound in (index, size, builder.add(index, size)):
                cgutils.do_boundscheck(self.context, builder, bound, limit)
        return builder.gep(fields.data, [index])

    def pointer(self, array: int, type_: Any) -> Any:
        address = self.address(array, _WORD(self.context.get_abi_sizeof(type_)))
        return self.builder.bitcast(address, type_.as_pointer())

    def load(self, array: int, type_: Any = _VECTOR) -> Any:
        return self.builder.load(self.pointer(array, type_), align=1)

    def store(self, array: int, value: Any) -> None:
        self.builder.store(value, self.pointer(array, value.type), align=1)

    def compare(self, vector: Any, operator: str, character: str) -> Any:
        """Bytes past ASCII are negative."""
        return self.builder.icmp_signed(operator, vector, _VECTOR([ord(character)] * LANES))

    def count_before(self, first: Any, *others: Any) -> Any:
        """How many lanes precede the first in which any of the masks is set."""
        for other in others:
            first = self.builder.or_(first, other)
        bits = self.builder.bitcast(first, ir.IntType(LANES))
        return self.builder.zext(self.builder.cttz(bits, cgutils.false_bit), _WORD)


def _generated(generate: Callable[[_Call], Any]) -> Any:
    return lambda *arguments: generate(_Call(*arguments))


def _load_word(_typing: Any, text: Any, position: Any) -> Any:
    """The eight bytes at `position`, the first lowest."""
    return types.uint64(text, types.int64), _generated(lambda call: call.load(0, _WORD))


def _store_word(_typing: Any, text: Any, position: Any, word: Any) -> Any:
    signature = types.void(text, types.int64, types.uint64)
    return signature, _generated(lambda call: call.store(0, call.arguments[2]))


def _swap_bytes(_typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), _generated(lambda call: call.builder.bswap(*call.arguments))


def _natural(_typing: Any, number: Any) -> Any:
    """The number, promised not to be negative, which spares an index the test for wrapping."""

    def generate(call: _Call) -> Any:
        call.builder.assume(call.builder.icmp_signed(">=", call.arguments[0], _WORD(0)))
        return call.arguments[0]

    return types.int64(types.int64), _generated(generate)


def _count_plain(_typing: Any, text: Any, position: Any) -> Any:
    """How many of the next `LANES` bytes precede a quote, backslash, control or non-ASCII byte."""

    def generate(call: _Call) -> Any:
        chunk, tests = call.load(0), (("<", " "), ("==", '"'), ("==", "\\"))
        return call.count_before(*(call.compare(chunk, *test) for test in tests))

    return types.int64(text, types.int64), _generated(generate)


def _count_digits(_typing: Any, text: Any, position: Any) -> Any:
    """How many of the next `LANES` bytes precede one that is no digit."""

    def generate(call: _Call) -> Any:
        chunk = call.load(0)
        return call.count_before(call.compare(chunk, "<", "0"), call.compare(chunk, ">", "9"))

    return types.int64(text, types.int64), _generated(generate)


def _count_unmarked(_typing: Any, text: Any, position: Any, marks: Any) -> Any:
    """How many of the next `LANES` bytes precede the low byte of one of the marks."""

    def generate(call: _Call) -> Any:
        builder, chunk = call.builder, call.load(0)
        found = []
        for mark in cgutils.unpack_tuple(builder, call.arguments[2]):
            byte = builder.trunc(mark, cgutils.int8_t)
            first = builder.insert_element(_VECTOR(None), byte, cgutils.int32_t(0))
            each = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
            found.append(builder.icmp_unsigned("==", chunk, each))
        return call.count_before(*found)

    signature = types.int64(text, types.int64, types.UniTuple(types.int64, len(marks)))
    return signature, _generated(generate)


def _count_same(_typing: Any, text: Any, position: Any, other: Any, other_position: Any) -> Any:
    """How many of the next `LANES` bytes at the two places precede a difference."""

    def generate(call: _Call) -> Any:
        return call.count_before(call.builder.icmp_signed("!=", call.load(0), call.load(2)))

    return types.int64(text, types.int64, other, types.int64), _generated(generate)


def _copy_lanes(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    signature = types.void(target, types.int64, source, types.int64)
    return signature, _generated(lambda call: call.store(0, call.load(2)))


def _copy_bytes(_typing: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """`target[at : at + size] = source[start : start + size]`, without making slices."""

    def generate(call: _Call) -> None:
        size = call.arguments[4]
        cgutils.raw_memcpy(call.builder, call.address(0, size), call.address(2, size), size, 1)

    return types.void(target, types.int64, source, types.int64, types.int64), _generated(generate)


def _copy_from(_typing: Any, target: Any, at: Any, address: Any, size: Any) -> Any:
    def generate(call: _Call) -> None:
        source, size = (
            call.builder.inttoptr(call.arguments[2], cgutils.voidptr_t),
            call.arguments[3],
        )
        cgutils.raw_memcpy(call.builder, call.address(0, size), source, size, 1)

    return types.void(target, types.int64, types.int64, types.int64), _generated(generate)


def _prefetch(_typing: Any, address: Any) -> Any:
    """Start to read the line at any address, valid or not, into the processor's cache."""

    def generate(call: _Call) -> None:
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, to keep near, data.
        arguments = [call.builder.inttoptr(call.arguments[0], cgutils.voidptr_t), *flags]
        type_ = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(call.builder.module, type_, "llvm.prefetch.p0")
        call.builder.call(function, arguments)

    return types.void(types.int64), _generated(generate)


load_word = intrinsic(_load_word)
store_word = intrinsic(_store_word)
natural = intrinsic(_natural)
swap_bytes = intrinsic(_swap_bytes)
count_plain = intrinsic(_count_plain)
count_digits = intrinsic(_count_digits)
count_unmarked = intrinsic(_count_unmarked)
count_same = intrinsic(_count_same)
copy_lanes = intrinsic(_copy_lanes)
copy_bytes = intrinsic(_copy_bytes)
copy_from = intrinsic(_copy_from)
prefetch = intrinsic(_prefetch)


@inlined
def word_at(text: Any, start: int, end: int) -> Any:
    """Up to eight bytes from `start`, with zeros for those from `end` on."""
    size = min(max(end - start, 0), 8)
    if start + 8 <= len(text):
        return load_word(text, start) & ~(~uint64(0) << uint64(4 * size) << uint64(4 * size))
    word = uint64(0)
    for byte in range(size):
        word |= uint64(text[start + byte]) << uint64(8 * byte)
    return word


@inlined
def append_bytes(target: Any, at: int, source: Any, start: int, size: int) -> int:
    """`copy_bytes`, quicker for a few, that may spoil up to `2 * LANES` bytes after them.

    Gives the place after them.
    """
    if size <= 2 * LANES and start + 2 * LANES <= len(source) and at + 2 * LANES <= len(target):
        copy_lanes(target, at, source, start)
        copy_lanes(target, at + LANES, source, start + LANES)
    else:
        copy_bytes(target, at, source, start, size)
    return at + size

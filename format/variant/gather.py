"""Kernels that turn chosen tokens into columns. Their callers size the outputs."""

from typing import Any

import numpy as np
from numba import int64

from stylobate.format.intrinsics import (
    LANES,
    LINE_BYTES,
    append_bytes,
    count_plain,
    load_word,
    natural,
    prefetch,
)
from stylobate.format.variant.tokeniser import (
    ARRAY,
    BACKSLASH,
    COLON,
    COMMA,
    END,
    ESCAPED,
    INTEGER,
    KEY,
    KIND,
    KIND_BITS,
    LETTER_U,
    MINUS,
    NEXT,
    OBJECT,
    OVERRIDDEN,
    SPACE,
    START,
    UNESCAPED,
    ZERO,
    code_unit,
)
from stylobate.format.variant.writer import ESCAPE_SIZES, ESCAPES
from stylobate.runtime.kernels import inlined, kernel

_TOKENS = "int32[:, ::1]"
_ROWS_AHEAD = 8
END_OF_PATH = np.iinfo(np.int32).min


@kernel(f"int64({_TOKENS}, ro(int32), uint8[::1], int64[::1], int64[::1])")
def describe(tokens: Any, chosen: Any, kinds: Any, starts: Any, ends: Any) -> int:
    """Give each token's kind and span. Returns the flags and kinds seen, one bit for each value."""
    seen = 0
    for index in range(len(chosen)):
        token = chosen[index]
        seen |= 1 << tokens[token, KIND]
        kinds[index] = tokens[token, KIND] & KIND_BITS
        starts[index], ends[index] = tokens[token, START], tokens[token, END]
    return seen


@kernel(f"int64({_TOKENS}, ro(int32), int64, int64[::1], int32[::1], int32[::1])")
def list_children(
    tokens: Any, chosen: Any, kind: int, offsets: Any, children: Any, keys: Any
) -> int:
    """The members or elements of the tokens that are of `kind`, with their keys' numbers."""
    count = offsets[0] = 0
    for index in range(len(chosen)):
        parent = chosen[index]
        child = parent + 1
        while tokens[parent, KIND] == kind and child < tokens[parent, NEXT]:
            children[count], keys[count] = child, tokens[child, KEY]
            count += 1
            child = tokens[child, NEXT]
        offsets[index + 1] = count
    return count


@kernel(f"void(ro(uint8), {_TOKENS}, ro(int32), int32[:, ::1], int32[:, ::1])")
def find_members(text: Any, tokens: Any, chosen: Any, paths: Any, found: Any) -> None:
    """Follow each path of key numbers, which ends at `END_OF_PATH`, from each chosen token.

    All paths are followed while a document's tokens are in the processor's cache.
    """
    for index in range(len(chosen)):
        ahead = chosen[min(index + _ROWS_AHEAD, len(chosen) - 1)] * tokens.strides[0]
        for line in range(0, 3 * LINE_BYTES, LINE_BYTES):
            prefetch(int64(tokens.ctypes.data) + ahead + line)
        for path in range(len(paths)):
            token, depth = chosen[index], 0
            while token and paths[path, natural(depth)] != END_OF_PATH:
                key, end = paths[path, natural(depth)], tokens[natural(token), NEXT]
                token, depth = token + 1, depth + 1
                while token < end and tokens[natural(token), KEY] != key:
                    token = tokens[natural(token), NEXT]
                token = token if token < end else 0
            found[path, index] = token
            prefetch(int64(text.ctypes.data) + tokens[natural(token), START])


@kernel("void(ro(int64), ro(int32), ro(int32), ro(uint16), uint16[::1], int32[:, ::1])")
def place_members(
    offsets: Any, members: Any, keys: Any, slot_of_key: Any, slots: Any, placed: Any
) -> None:
    """Put each member in `placed[its slot, its object]`, and note the slot."""
    for parent in range(len(offsets) - 1):
        for index in range(offsets[parent], offsets[parent + 1]):
            slots[index] = slot_of_key[keys[index]]
            placed[slots[index], parent] = members[index]


@inlined
def integer_at(text: Any, start: int, end: int) -> int:
    """Eight digits at a time, by adding neighbours in pairs."""
    negative = text[natural(start)] == MINUS
    value, position = 0, start + negative
    while position + 8 <= end:
        digits = int64(load_word(text, position)) & 0x0F0F0F0F0F0F0F0F
        digits = digits * 10 + (digits >> 8) & 0x00FF00FF00FF00FF
        digits = digits * 100 + (digits >> 16) & 0x0000FFFF0000FFFF
        value = value * 10**8 + (digits * 10_000 + (digits >> 32) & 0xFFFFFFFF)
        position += 8
    for at in range(position, end):
        value = value * 10 + (text[natural(at)] - ZERO)
    return -value if negative else value


@kernel("void(ro(uint8), ro(uint8), ro(int64), ro(int64), int64[::1])")
def read_integers(text: Any, kinds: Any, starts: Any, ends: Any, values: Any) -> None:
    for index in range(len(kinds)):
        is_integer = kinds[index] == INTEGER
        values[index] = integer_at(text, starts[index], ends[index]) if is_integer else 0


@inlined
def _put_character(code: int, as_json: bool, out: Any, at: int) -> int:
    if code < 0x80:
        size: int = ESCAPE_SIZES[code] if as_json else 1
        for index in range(size):
            out[at + index] = ESCAPES[code, index] if as_json else code
        return at + size
    size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    out[at] = 0xF00 >> size | code >> 6 * (size - 1)
    for index in range(1, size):
        out[at + index] = 0x80 | code >> 6 * (size - 1 - index) & 0x3F
    return at + size


@inlined
def recode(text: Any, position: int, end: int, as_json: bool, out: Any, at: int) -> int:
    """Copy valid string text, with its escapes decoded, or `as_json` with the fewest escapes."""
    while position < end:
        if text[position] != BACKSLASH:
            plain = count_plain(text, position + 1) if position + LANES < len(text) else 0
            size = min(1 + plain, end - position)
            at, position = append_bytes(out, at, text, position, size), position + size
            continue
        if text[position + 1] != LETTER_U:
            code, position = int(UNESCAPED[text[position + 1]]), position + 2
        else:
            code, position = code_unit(text, position, end), position + 6
            if 0xD800 <= code < 0xDC00:
                code = 0x10000 + (code - 0xD800 << 10) + code_unit(text, position, end) - 0xDC00
                position += 6
        at = _put_character(code, as_json, out, at)
    return at


@kernel(
    "Tuple((uint8[::1], int64))(ro(uint8), ro(boolean), ro(int64), ro(int64), int64, boolean,"
    " int64[::1])"
)
def copy_spans(
    text: Any, valid: Any, starts: Any, ends: Any, trim: int, decode: bool, offsets: Any
) -> tuple[Any, int]:
    """Copy the valid spans, less `trim` bytes at each end. Gives the bytes and the spans' count."""
    size = count = 0
    for index in range(len(valid)):
        size += (ends[index] - starts[index]) * valid[index]
        count += valid[index]
    out = np.empty(size, np.uint8)
    at = offsets[0] = 0
    for index in range(len(valid)):
        if valid[index]:
            start, end = starts[index] + trim, ends[index] - trim
            if decode:
                at = recode(text, start, end, False, out, at)
            else:
                at = append_bytes(out, at, text, start, end - start)
        offsets[index + 1] = at
    return out[:at], count


@kernel(
    f"void(ro(uint8), {_TOKENS}, ro(int32), ro(int64), ro(int64), int32[::1], uint8[::1],"
    " int64[::1])"
)
def write_canonical(
    text: Any,
    tokens: Any,
    roots: Any,
    key_starts: Any,
    key_ends: Any,
    stack: Any,
    out: Any,
    offsets: Any,
) -> None:
    """Write each document with no white space, needless escape or overridden member.

    The tokens' spans move to the new text.
    """
    at = offsets[0] = 0
    for index in range(len(roots)):
        token, depth, separator = roots[index], 0, SPACE
        while token < tokens[roots[index], NEXT]:
            key, kind, start = tokens[token, KEY], tokens[token, KIND], tokens[token, START]
            if key == OVERRIDDEN:
                token = tokens[token, NEXT]
                continue
            if separator == COMMA:
                out[at] = COMMA
                at += 1
            if key >= 0:
                at = recode(text, key_starts[key], key_ends[key], True, out, at) + 1
                out[at - 1] = COLON
            separator, tokens[token, START] = COMMA, at
            if kind in (OBJECT, ARRAY):
                out[at], stack[depth] = text[start], token
                at, depth, separator = at + 1, depth + 1, SPACE
            elif kind & ESCAPED:
                at = recode(text, start, tokens[token, END], True, out, at)
            else:
                at = append_bytes(out, at, text, start, tokens[token, END] - start)
            tokens[token, END] = at
            token += 1
            while depth and tokens[stack[depth - 1], NEXT] == token:
                depth, separator = depth - 1, COMMA
                out[at] = out[tokens[stack[depth], START]] + 2  # Its closing bracket.
                tokens[stack[depth], END] = at = at + 1
        offsets[index + 1] = at

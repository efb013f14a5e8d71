"""Validates JSON (RFC 8259) and lists its values as tokens, in one pass.

`{"a":[1,true]}` gives these rows. Token 0 stands for no value, and keys are numbered.

    token  KIND     START  END  NEXT  KEY
    1      OBJECT   0      14   5     NO_KEY
    2      ARRAY    5      13   5     0
    3      INTEGER  6      7    4     NO_KEY
    4      BOOLEAN  8      12   5     NO_KEY

Helpers give the position after what they read, or a negative fault: see `_fault`.
"""

from typing import Any

import numpy as np
from numba import int64

from stylobate.format.intrinsics import (
    LANES,
    count_digits,
    count_plain,
    count_same,
    natural,
    word_at,
)
from stylobate.runtime.kernels import inlined, kernel

DEPTH_MAX = 256
DOCUMENT_BYTES_MAX = 256 << 20

KIND, START, END, NEXT, KEY = range(5)
TOKEN_FIELDS = 5
ABSENT, NULL, BOOLEAN, INTEGER, BIG, DOUBLE, STRING, OBJECT, ARRAY = range(9)
KIND_BITS = 15
ESCAPED = 16  # Added to STRING when it holds a backslash.
NO_KEY, OVERRIDDEN = -1, -2  # The latter: a later member of the object has the same key.

# The slots of `state`, which carries counts from one document to the next.
DOCUMENT_COUNT, TOKEN_COUNT, KEY_COUNT, IRREGULAR, REPEATS, _SAW_ESCAPE = range(6)
STATE_FIELDS = 6
# The columns of `keys`, by number: its span, quotes included, and where it was last seen.
KEY_START, KEY_END, _LAST_TOKEN, _LAST_MEMBER, _LAST_OWNER = range(5)
KEY_FIELDS = 5
# `slots` holds key numbers plus 1: this many guesses, and then a hash table twice `keys`' size.
GUESSES = 1 << 10
KEYS_FULL = -1

FAULTS = (
    "",
    "the text ends in the middle of a value",
    "expected a value",
    "expected a key in double quotes",
    "expected ':'",
    "expected ',' or '}'",
    "expected ',' or ']'",
    "unexpected text after the value",
    "malformed number",
    "invalid escape in a string",
    "a \\u escape is half of a surrogate pair",
    "unescaped control character in a string",
    "the text is not UTF-8",
    f"nesting is deeper than the limit of {DEPTH_MAX} levels",
    f"the document is larger than the limit of {DOCUMENT_BYTES_MAX >> 20} MB",
)
(
    _ENDS_EARLY, _WANTS_VALUE, _WANTS_KEY, _WANTS_COLON, _WANTS_BRACE, _WANTS_BRACKET, _TRAILING,
    _BAD_NUMBER, _BAD_ESCAPE, _LONE_SURROGATE, _CONTROL, _NOT_UTF8, TOO_DEEP, TOO_LARGE, _KEYS_FULL,
) = range(1, 16)  # fmt: skip

QUOTE, BACKSLASH, COMMA, COLON, SPACE = b'"\\,: '
OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET = b"{}[]"
MINUS, ZERO, LETTER_T, LETTER_U = b"-0tu"
_PLUS, _POINT, _NINE, _SLASH, _LETTER_E, _LETTER_F, _LETTER_N = b"+.9/efn"
_LOWER_CASE = 0x20
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_INT64_LIMIT = np.frombuffer(b"9223372036854775808", np.uint8)

# What each byte means as a hex digit (else -1), and after a backslash (else 0).
_HEX_DIGITS = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)], np.int8)
UNESCAPED = np.zeros(256, np.uint8)
UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


@inlined
def _fault(code: int, position: int) -> int:
    return -(position * 16 + code)


@inlined
def _skip_space(text: Any, position: int, end: int, state: Any) -> int:
    while position < end and text[natural(position)] <= SPACE:
        if text[position] not in (32, 10, 13, 9):
            break
        position += 1
        state[IRREGULAR] = 1
    return position


@inlined
def code_unit(text: Any, position: int, end: int) -> int:
    """The value of the \\uXXXX at `position`; negative if there is none."""
    if position + 6 > end or text[position] != BACKSLASH or text[position + 1] != LETTER_U:
        return -1
    unit = 0
    for index in range(position + 2, position + 6):
        unit = unit << 4 | _HEX_DIGITS[text[index]]
    return unit


@inlined
def _skip_escape(text: Any, position: int, end: int, state: Any) -> int:
    if position + 1 == end:
        return _fault(_ENDS_EARLY, end)
    state[_SAW_ESCAPE] = ESCAPED
    if UNESCAPED[text[position + 1]]:
        state[IRREGULAR] |= text[position + 1] == _SLASH
        return position + 2
    unit = code_unit(text, position, end)
    if unit < 0:
        return _fault(_BAD_ESCAPE, position)
    if unit >= SPACE or unit in (8, 9, 10, 12, 13) or not text[position + 5] & _LOWER_CASE:
        state[IRREGULAR] = 1
    if not 0xD800 <= unit < 0xE000:
        return position + 6
    if unit < 0xDC00 <= code_unit(text, position + 6, end) < 0xE000:
        return position + 12
    return _fault(_LONE_SURROGATE, position)


@inlined
def _skip_utf8(text: Any, position: int, end: int) -> int:
    lead = text[position]
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    # The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not 0xC2 <= lead <= 0xF4 or position + size > end:
        return _fault(_NOT_UTF8, position)
    for index in range(position + 1, position + size):
        if not low <= text[index] <= high:
            return _fault(_NOT_UTF8, position)
        low, high = 0x80, 0xBF
    return position + size


@inlined
def _skip_string(text: Any, position: int, end: int, state: Any) -> int:
    """From just after the opening quote."""
    while position >= 0:
        while position + LANES <= len(text) and position < end:
            plain = count_plain(text, position)
            position += plain
            if plain < LANES:
                break
        if position >= end:
            return _fault(_ENDS_EARLY, end)
        byte = text[natural(position)]
        if byte == QUOTE:
            return position + 1
        if byte == BACKSLASH:
            position = _skip_escape(text, position, end, state)
        elif byte >= 0x80:
            while 0 <= position < end and text[position] >= 0x80:
                position = _skip_utf8(text, position, end)
        elif byte < SPACE:
            return _fault(_CONTROL, position)
        else:
            position += 1
    return position


@inlined
def _skip_digits(text: Any, start: int, end: int) -> int:
    position = min(start + count_digits(text, start), end) if start + LANES <= len(text) else start
    while position < end and ZERO <= text[position] <= _NINE:
        position += 1
    return position if position > start else _fault(_BAD_NUMBER, start)


@inlined
def _skip_number(text: Any, start: int, end: int) -> tuple[int, int]:
    """Also gives the kind."""
    negative = text[start] == MINUS
    first = start + negative
    whole_end = position = _skip_digits(text, first, end)
    if position > first + 1 and text[first] == ZERO:
        return _fault(_BAD_NUMBER, start), ABSENT
    if 0 < position < end and text[position] == _POINT:
        position = _skip_digits(text, position + 1, end)
    if 0 < position < end and text[position] | _LOWER_CASE == _LETTER_E:
        signed = position + 1 < end and (text[position + 1] in (_PLUS, MINUS))
        position = _skip_digits(text, position + 1 + signed, end)
    if position < 0 or position != whole_end or (negative and text[first] == ZERO):
        return position, DOUBLE
    if position - first != len(_INT64_LIMIT):
        return position, INTEGER if position - first < len(_INT64_LIMIT) else BIG
    for index in range(len(_INT64_LIMIT)):
        if text[first + index] != _INT64_LIMIT[index]:
            return position, INTEGER if text[first + index] < _INT64_LIMIT[index] else BIG
    return position, INTEGER if negative else BIG


@inlined
def _skip_scalar(text: Any, position: int, end: int, state: Any) -> tuple[int, int]:
    """Also gives the kind."""
    byte = text[natural(position)]
    if byte == QUOTE:
        state[_SAW_ESCAPE] = 0
        position = _skip_string(text, position + 1, end, state)
        return position, STRING + state[_SAW_ESCAPE]
    if byte == MINUS or ZERO <= byte <= _NINE:
        return _skip_number(text, position, end)
    size = 5 if byte == _LETTER_F else 4
    if int64(word_at(text, position, min(position + size, end))) in (_TRUE, _FALSE, _NULL):
        return position + size, NULL if byte == _LETTER_N else BOOLEAN
    return _fault(_WANTS_VALUE, position), ABSENT


@inlined
def _number_key(text: Any, start: int, end: int, keys: Any, slots: Any, state: Any) -> int:
    """The number of the key `text[start:end]`, quotes included; negative if `keys` is full."""
    mixed, last = 0, 2 * len(keys) - 1
    for at in range(start, end, 8):
        mixed = (mixed ^ mixed >> 32 ^ int64(word_at(text, at, end))) * 0x2545F4914F6CDD1D
    slot = (mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D >> 32 & last
    while slots[GUESSES + slot]:
        number: int = slots[GUESSES + slot] - 1
        shift = keys[number, KEY_START] - start
        if keys[number, KEY_END] - end == shift:
            at = start
            while at < end and word_at(text, at, end) == word_at(text, at + shift, end + shift):
                at += 8
            if at >= end:
                return number
        slot = slot + 1 & last
    number = int(state[KEY_COUNT])
    if number == len(keys):
        return -1
    keys[number, KEY_START], keys[number, KEY_END] = start, end
    state[KEY_COUNT] = slots[GUESSES + slot] = number + 1
    return number


@inlined
def _skip_key(
    text: Any, start: int, end: int, context: int, keys: Any, slots: Any, state: Any
) -> tuple[int, int]:
    """Reads a key and its colon. Also gives the key's number.

    Objects mostly repeat their keys, so the one that was last found in this `context` is tried.
    """
    guess = context & GUESSES - 1
    key = slots[guess] - 1
    if key >= 0 and start + LANES <= len(text):
        known = keys[key, KEY_START]
        after = start + keys[key, KEY_END] - known
        is_right = after < end and start + count_same(text, start, text, known) >= after
        if is_right and text[natural(after)] == COLON:
            return _skip_space(text, after + 1, end, state), key
    if start == end or text[start] != QUOTE:
        return _fault(_ENDS_EARLY if start == end else _WANTS_KEY, start), NO_KEY
    position = _skip_string(text, start + 1, end, state)
    if position < 0:
        return position, NO_KEY
    key = _number_key(text, start, position, keys, slots, state)
    if key < 0:
        return _fault(_KEYS_FULL, start), NO_KEY
    slots[guess] = key + 1
    position = _skip_space(text, position, end, state)
    if position == end or text[position] != COLON:
        return _fault(_ENDS_EARLY if position == end else _WANTS_COLON, position), NO_KEY
    return _skip_space(text, position + 1, end, state), key


@inlined
def _override_repeats(tokens: Any, parent: int, keys: Any, state: Any) -> None:
    """Of the members of a just-closed object that share a key, the last wins."""
    member = parent + 1
    while member < tokens[parent, NEXT]:
        key = tokens[member, KEY]
        if keys[key, _LAST_OWNER] == parent:
            tokens[keys[key, _LAST_MEMBER], KEY] = OVERRIDDEN
            state[IRREGULAR] = state[REPEATS] = 1
        keys[key, _LAST_MEMBER], keys[key, _LAST_OWNER] = member, parent
        member = tokens[member, NEXT]


@inlined
def _read_document(
    text: Any, position: int, end: int, tokens: Any, keys: Any, slots: Any, state: Any
) -> int:
    """No stack is needed: while a container is open, its NEXT holds its own parent.

    Its END then says whether a key may be repeated, having been seen twice anywhere inside it.
    """
    count = state[TOKEN_COUNT]
    parent = depth = 0
    in_object, key = False, NO_KEY
    while True:
        token, position = natural(count), _skip_space(text, position, end, state)
        if in_object:
            context = 37 * tokens[natural(parent), KEY] + key
            position, key = _skip_key(text, position, end, context, keys, slots, state)
            if position < 0:
                return position
            if keys[natural(key), _LAST_TOKEN] > parent:
                tokens[parent, END] = True
            keys[key, _LAST_TOKEN] = token
        if position == end:
            return _fault(_ENDS_EARLY, end)
        byte = text[natural(position)]
        state[TOKEN_COUNT] = count = token + 1
        tokens[token, START], tokens[token, KEY] = position, key
        if byte | _LOWER_CASE == OPEN_BRACE:  # Or a bracket.
            if depth == DEPTH_MAX:
                return _fault(TOO_DEEP, position)
            in_object, key = byte == OPEN_BRACE, NO_KEY
            tokens[token, KIND] = OBJECT if in_object else ARRAY
            tokens[token, NEXT], tokens[token, END] = parent, False
            parent, depth = token, depth + 1
            position = _skip_space(text, position + 1, end, state)
            if position == end or text[position] != byte + 2:  # Its closing bracket.
                continue
        else:
            position, kind = _skip_scalar(text, position, end, state)
            if position < 0:
                return position
            tokens[token, KIND], tokens[token, END], tokens[token, NEXT] = kind, position, count
        while True:
            position = _skip_space(text, position, end, state)
            if depth == 0:
                return position if position == end else _fault(_TRAILING, position)
            if position == end:
                return _fault(_ENDS_EARLY, end)
            byte = text[natural(position)]
            position += 1
            if byte == COMMA:
                break
            if byte != (CLOSE_BRACE if in_object else CLOSE_BRACKET):
                return _fault(_WANTS_BRACE if in_object else _WANTS_BRACKET, position - 1)
            closed = natural(parent)
            parent, key, may_repeat = tokens[closed, NEXT], tokens[closed, KEY], tokens[closed, END]
            tokens[closed, END], tokens[closed, NEXT] = position, count
            if may_repeat:
                _override_repeats(tokens, closed, keys, state)
            in_object, depth = tokens[natural(parent), KIND] == OBJECT, depth - 1


@kernel(
    "int64(ro(uint8), ro(int64), ro(int64), int32[:, ::1], int32[:, ::1], int32[::1], int64[::1],"
    " int64[::1])"
)
def tokenise(
    text: Any, starts: Any, ends: Any, tokens: Any, keys: Any, slots: Any, state: Any, roots: Any
) -> int:
    """Read a document from each of the ascending spans, from `state[DOCUMENT_COUNT]` on.

    Gives 0 when done, `KEYS_FULL`, or how many tokens the next document needs room for; call it
    again with more room, and empty `slots`. Each document's token, or its fault, goes in `roots`.
    `state[IRREGULAR]` is set when the text is not canonical: it has white space, a needless escape
    or a repeated key.
    """
    known, state[KEY_COUNT] = state[KEY_COUNT], 0
    for key in range(known):
        _number_key(text, keys[key, KEY_START], keys[key, KEY_END], keys, slots, state)
        keys[key, _LAST_OWNER] = 0
    for index in range(state[DOCUMENT_COUNT], len(starts)):
        state[DOCUMENT_COUNT], roots[index] = index, state[TOKEN_COUNT]
        size: int = ends[index] - starts[index]
        if size > DOCUMENT_BYTES_MAX:
            roots[index] = _fault(TOO_LARGE, starts[index])
            continue
        # Tokens take two bytes each, except unclosed brackets.
        needed = min(size, size // 2 + DEPTH_MAX + 1)
        if state[TOKEN_COUNT] + needed > len(tokens):
            return needed
        outcome = _read_document(text, starts[index], ends[index], tokens, keys, slots, state)
        if outcome < 0:
            if -outcome % 16 == _KEYS_FULL:
                state[TOKEN_COUNT] = roots[index]
                return KEYS_FULL
            roots[index] = outcome
    return 0

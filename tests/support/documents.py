"""Seeded JSON documents and nested Arrow arrays, and the shared files of both."""

import json
import random
from decimal import Decimal

import pyarrow as pa

from stylobate.format.types import VARCHAR, VARIANT, conform
from tests.support.files import SHARED

JSON_CASES = sorted((SHARED / "cases" / "json").glob("*.jsonl"))

KEYS = ["a", "b", "A", "", "a.b", "é", 'q"\\', "0", "*", "a long key of more than sixteen bytes"]
_SCALARS = [
    None, True, False, 0, 1, -7, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, -(10**40), 0.5, -0.0, 2.0,
    1e300, 1.5e-9, 12345678901.25, "", "x", "5", "true", "null", "é\U0001f600/", '"\\\n\x00\x1f',
    "a string that is longer than one vector of thirty-two bytes\t" * 2,
]  # fmt: skip


def random_value(rng: random.Random, depth: int = 3):
    draw = rng.random()
    if depth == 0 or draw < 0.4:
        return rng.choice(_SCALARS) if draw < 0.35 or depth == 0 else rng.random()
    if draw < 0.6:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    keys = rng.sample(KEYS, rng.randrange(4)) + [f"rare{rng.randrange(500)}"] * (draw > 0.9)
    return {key: random_value(rng, depth - 1) for key in keys}


def random_texts(seed: int, count: int) -> list[str | None]:
    """Documents as different programs write them, and NULLs."""
    rng = random.Random(seed)
    styles = [{}, {"ensure_ascii": False, "separators": ",:"}, {"indent": 1}]
    return [
        json.dumps(random_value(rng), **rng.choice(styles)) if rng.random() < 0.95 else None
        for _ in range(count)
    ]


def compact(value) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def exact(text: str | None):
    """A document's value, in which 1, 1.0 and true differ and no digit is lost."""
    if text is None:
        return "SQL NULL"
    return json.loads(text, parse_int=lambda digits: ("int", int(digits)), parse_float=_float)


def _float(digits: str):
    return "float", Decimal(digits)


def variants(texts) -> pa.Array:
    return conform(pa.array(texts, VARCHAR), VARIANT)


def random_type(rng: random.Random, depth: int = 3) -> pa.DataType:
    if depth == 0:
        return rng.choice([pa.int32(), VARCHAR, pa.bool_(), pa.float64()])
    inner = [random_type(rng, rng.randrange(depth)) for _ in range(3)]
    return rng.choice(
        [
            pa.list_(inner[0]),
            pa.map_(VARCHAR, inner[0]),
            pa.struct(list(zip("xyz", inner[: rng.randint(1, 3)], strict=False))),
        ]
    )


def random_of_type(rng: random.Random, type_: pa.DataType, null_share: float = 0.2):
    if rng.random() < null_share:
        return None
    if pa.types.is_struct(type_):
        return {field.name: random_of_type(rng, field.type, null_share) for field in type_}
    if pa.types.is_map(type_):
        keys = rng.sample("klm", rng.randrange(3))
        return [(key, random_of_type(rng, type_.item_type, null_share)) for key in keys]
    if pa.types.is_list(type_):
        return [random_of_type(rng, type_.value_type, null_share) for _ in range(rng.randrange(4))]
    number = rng.randrange(5)
    return {VARCHAR: "v" * number, pa.bool_(): number > 2}.get(type_, number)

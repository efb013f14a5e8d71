"""Any bytes are refused exactly when Python's parser refuses them, and else read back equal."""

import contextlib
import json

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.shredding import assemble, shred
from stylobate.format.types import VARIANT
from stylobate.format.variant.tape import Tape
from stylobate.format.variant.tokeniser import TOO_DEEP
from stylobate.ingest.json_reader import JsonReader
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.reader import ReadRequest
from stylobate.ingest.source import Source
from tests.support.documents import random_texts, variants


def prepare():
    texts = [text.encode() for text in random_texts(seed=0, count=200) if text]
    return [
        *texts,
        b"\n".join(texts[:9]),
        b'{"a":[{"a":1,"\\u0061":-0.0e+1}],"b":"\\ud83d\\ude00"}',
    ]


def parsed(data):
    """The value with its numbers as spelt, or an error unless the text is strict JSON."""

    def refuse(constant):
        raise ValueError(constant)

    def members(pairs):
        json.dumps(pairs, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
        return dict(pairs)

    numbers = dict.fromkeys(("parse_int", "parse_float"), lambda digits: ("number", digits))
    value = json.loads(data.decode(), parse_constant=refuse, object_pairs_hook=members, **numbers)
    members([("", value)])
    return value


def check(data):
    check_document(data)
    for records in (None, "a"):
        reader = JsonReader(
            Source.in_memory("f", b" " + data), ReadRequest(LoadOptions(records=records))
        )
        with contextlib.suppress(InputError):
            for piece in reader.pieces([0]):
                piece().rows.validate(full=True)


def check_document(data):
    faults = Tape(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)])).faults()
    if faults and faults[0].code == TOO_DEEP:
        return
    try:
        expected = parsed(data)
    except ValueError:
        assert faults
        return
    assert not faults, faults[0].reason
    layout, leaves = shred(variants([data.decode()] * 4 + ["[{}]", None]))
    found = assemble(VARIANT, layout, lambda leaf, start, stop: leaves[leaf][start:stop], 3, 6)
    assert found[1:] == pa.array(["[{}]", None], VARIANT)
    assert parsed(found[0].as_py().encode()) == expected

"""Random events with documents and nested values, and SQL about them in both dialects."""

import json
import re

NESTED = {
    "tags": ("VARCHAR[]", ["NULL", "[]", "[NULL]", "['a']", "['a', 'b']", "['b', NULL, 'é']"]),
    "item": (
        "STRUCT(n INTEGER, parts STRUCT(k VARCHAR, w DOUBLE)[])",
        [
            "NULL",
            "{n: NULL, parts: NULL}",
            "{n: 1, parts: []}",
            "{n: 1, parts: [NULL, {k: 'a', w: 2.5}]}",
            "{n: 2, parts: [{k: NULL, w: 'nan'::DOUBLE}, {k: 'b', w: NULL}]}",
        ],
    ),
    "counts": (
        "MAP(VARCHAR, INTEGER)",
        ["NULL", "MAP {}", "MAP {'a': 1}", "MAP {'b': 2, 'a': NULL}"],
    ),
}
# A flex table can read the first three by name, since each keeps one type.
_MEMBERS = {
    "kind": ["click", "view", "é", ""],
    "size": [0, 1, 7, -3, 2**40],
    "who": [{"name": "ann", "age": 30}, {"age": 41, "name": "bo"}, {"name": "cy"}, {}],
    "mixed": [5, "5", "five", 7, True, None, [5], {"a": 5}, 2.0, 10**20],
    "list": [[], [1], [1, 2, 3], ["x", 2, None], [{"q": 1}, {"q": 2, "r": [4]}], None, 3],
}
# For each column, expressions that can be keys, with constants to compare them to.
EXPRESSIONS = {
    "id": {"id // 20": ["0", "2"]},
    "day": {"day": ["0", "1", "3"]},
    "doc": {
        "doc:kind::varchar": ["'click'", "'view'", "''"],
        "upper(doc:kind::varchar)": ["'CLICK'", "'É'"],
        "doc:size::bigint": ["0", "1", "7"],
        "doc:who.name::varchar": ["'ann'", "'bo'"],
        "doc:who.age::integer": ["30", "41"],
        "doc:mixed::bigint": ["5", "7"],
        "doc:mixed::varchar": ["'5'", "'five'", "'true'"],
        "doc:list[1]::bigint": ["2"],
        "doc:list[0].q::bigint": ["1"],
        "doc:rare3::bigint": ["3"],
    },
    "tags": {"tags[1]": ["'a'", "'b'"], "len(tags)": ["0", "2"], "'b' IN tags": ["true"]},
    "item": {"item.n": ["1", "2"], "item.parts[2].k": ["'a'", "'b'"]},
    "counts": {"counts['a']": ["1"]},
}
_PATH = re.compile(r"\bdoc:([\w.\[\]]+)::(\w+)")


def document(rng, **declared):
    """Its text is in the form in which a VARIANT reads back."""
    members = [(key, rng.choice(values)) for key, values in _MEMBERS.items() if rng.random() < 0.8]
    if rng.random() < 0.1:
        number = rng.randrange(5)
        members.append((f"rare{number}", number))
    if rng.random() < 0.1:
        rng.shuffle(members)
    return json.dumps(declared | dict(members), separators=(",", ":"), ensure_ascii=False)


def for_duckdb(sql):
    """There `doc` is text."""
    sql = _PATH.sub(r"TRY_CAST(doc->>'$.\1' AS \2)", sql)
    sql = sql.replace("FLATTEN(doc:list, mode => 'ARRAY') f", "unnest(doc->>'$.list[*]') f(value)")
    return sql.replace("to_json(doc)::varchar", "doc")


def for_flex_table(sql, keys_by_name=()):
    for key in keys_by_name:
        sql = sql.replace(f"doc:{key}", key)
    return re.sub(r"\bdoc\b", "__raw__", sql)

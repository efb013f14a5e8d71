"""SQL macros: the helpers that lowered queries call, and Snowflake's regular expressions."""

import re

_SKIP = "substr(subject, pos)"
_PATTERN = "regexp_with(pattern, flags)"
# Two noncharacters mark where each match starts and ends.
_MARKED = f"regexp_replace({_SKIP}, {_PATTERN}, chr(65534) || '\\0' || chr(65535), 'g')"


def _once(parameters: str, body: str) -> str:
    """A macro that mentions each argument once, or nested calls would grow exponentially.

    >>> _once("n INT", "n * n")
    "(n) AS list_transform([{'n': n::INT}], lambda given: given['n'] * given['n'])[1]"
    """
    types = dict(parameter.split(" ", 1) for parameter in parameters.split(", "))
    fields = ", ".join(f"'{name}': {name}::{type_}" for name, type_ in types.items())
    body = re.sub(rf"\b({'|'.join(types)})\b", r"given['\1']", body)
    return f"({', '.join(types)}) AS list_transform([{{{fields}}}], lambda given: {body})[1]"


def _checked(body: str, position: str = "pos", occurrence: str = "1") -> str:
    """Around the search: inside its pattern, `error` would have that compiled for each row."""
    return f"""CASE WHEN regexp_matches(flags, '[^cimes]')
            THEN error('regular expression flags are c, i, m, e and s, not ' || flags)
        WHEN {position} < 1 THEN error('the position counts from 1')
        WHEN {occurrence} < 1 THEN error('occurrences count from 1')
        WHEN subject IS NOT NULL AND pattern || flags || {position} || {occurrence} IS NOT NULL
        THEN {body} END"""


# In order of definition. A VARIANT here is canonical JSON text.
HELPERS = {
    "variant_parse": """(text) AS
        CASE WHEN variant_fault(text) IS NULL THEN variant_canonical(text)
        ELSE error(variant_fault(text)) END""",
    "variant_kind": """(v) AS CASE left(v, 1)
        WHEN '{' THEN 'OBJECT' WHEN '[' THEN 'ARRAY' WHEN '"' THEN 'VARCHAR'
        WHEN 'n' THEN 'NULL_VALUE' WHEN 't' THEN 'BOOLEAN' WHEN 'f' THEN 'BOOLEAN'
        ELSE CASE WHEN contains(lower(v), 'e') THEN 'DOUBLE' WHEN contains(v, '.') THEN 'DECIMAL'
            WHEN v IS NOT NULL THEN 'INTEGER' END END""",
    "variant_text": """(v) AS
        CASE WHEN starts_with(v, '"') THEN v ->> '$' ELSE nullif(v::VARCHAR, 'null') END""",
    "variant_order": """(v) AS CASE WHEN v IS NOT NULL THEN {
        'rank': CASE left(v, 1) WHEN 'f' THEN 0 WHEN 't' THEN 1 WHEN '"' THEN 3 WHEN '{' THEN 4
            WHEN '[' THEN 5 WHEN 'n' THEN 6 ELSE 2 END,
        'number': coalesce(TRY_CAST(v::VARCHAR AS DOUBLE), 0),
        'digits': coalesce(TRY_CAST(v::VARCHAR AS HUGEINT), 0),
        'text': CASE WHEN left(v, 1) IN ('"', '{', '[') THEN variant_text(v) ELSE '' END} END""",
    "variant_step": """(v) AS CASE WHEN starts_with(v, '"')
        THEN '"' || replace(v ->> '$', '"', '""') || '"'
        ELSE '[' || TRY_CAST(v::VARCHAR AS BIGINT) || ']' END""",
    "variant_array": _once("elements JSON[]", """CASE WHEN elements IS NOT NULL THEN ('['
        || array_to_string([coalesce(e::VARCHAR, 'null') FOR e IN elements], ',') || ']')::JSON
        END"""),
    "variant_compact": "(elements) AS list_filter(elements, lambda e: e::VARCHAR <> 'null')",
    # array_to_string takes only a constant separator.
    "variant_join": """(elements, separator) AS substr(
        array_to_string([separator || coalesce(variant_text(e), '') FOR e IN elements], ''),
        length(separator) + 1)""",
    "variant_place": """(elements, place) AS
        CASE WHEN place < 0 THEN greatest(len(elements) + place, 0) ELSE place END""",
    "variant_slice": _once("elements JSON[], start BIGINT, stop BIGINT", """variant_array(
        elements[variant_place(elements, start) + 1 : variant_place(elements, stop)])"""),
    # Past the end it pads with nulls, and with no place it appends.
    "variant_insert": _once("elements JSON[], place BIGINT, element JSON", """variant_array(
        list_resize(elements, coalesce(variant_place(elements, place), len(elements)))
        || [element]
        || elements[coalesce(variant_place(elements, place), len(elements)) + 1 :])"""),
    "variant_member": "(key, value) AS to_json(key::VARCHAR)::VARCHAR || ':' || value::VARCHAR",
    "variant_object": _once("members VARCHAR[]", """CASE WHEN members IS NOT NULL THEN
        variant_parse('{' || coalesce(array_to_string(members, ','), '') || '}') END"""),
    "variant_put": _once(
        "members STRUCT(key VARCHAR,value JSON)[], name VARCHAR, content JSON, replaces BOOLEAN",
        """CASE WHEN NOT replaces AND list_contains([m['key'] FOR m IN members], name)
        THEN error('the object already has the key ' || name || '; pass true to replace it')
        ELSE variant_object(
            [variant_member(m['key'], m['value']) FOR m IN members
                IF m['key'] IS DISTINCT FROM name]
            || [variant_member(name, content)]) END"""),
    # Of c and i the last wins.
    "regexp_with": """(pattern, flags) AS
        CASE WHEN regexp_matches(flags, 'i[^c]*$') THEN '(?i)' ELSE '' END
        || CASE WHEN contains(flags, 'm') THEN '(?m)' ELSE '' END
        || CASE WHEN contains(flags, 's') THEN '(?s)' ELSE '' END || pattern""",
    # The length of the text before the nth start or end of a match.
    "regexp_reach": """(marked, edge, occurrence) AS
        CASE WHEN len(string_split(marked, edge)) > occurrence THEN length(translate(
            array_to_string(string_split(marked, edge)[1:occurrence], ''),
            chr(65534) || chr(65535), '')) END""",
    # The match is found again with one character before it, which is all that RE2 looks back at.
    "regexp_group_reach": """(subject, pattern, grp, after, start) AS greatest(start - 1, 0)
        + regexp_group_edges(substr(subject, greatest(start, 1)),
            CASE WHEN start = 0 THEN '^(?:' WHEN start > 0 THEN '^(?s:.)(?:' END || pattern || ')',
            grp::VARCHAR)[after + 1]""",
    "regexp_replace_from": "(subject, pattern, replacement, pos, occurrence, flags) AS " + _checked(
        f"""left(subject, pos - 1) || CASE WHEN replacement IS NULL THEN NULL
        WHEN occurrence = 0 THEN regexp_replace({_SKIP}, {_PATTERN}, replacement, 'g')
        ELSE coalesce(
            left({_SKIP}, regexp_reach({_MARKED}, chr(65534), occurrence))
            || regexp_extract_all(regexp_replace({_SKIP}, {_PATTERN},
                chr(65534) || replacement || chr(65535), 'g'),
                '(?s)' || chr(65534) || '(.*?)' || chr(65535), 1)[occurrence]
            || substr({_SKIP}, regexp_reach({_MARKED}, chr(65535), occurrence) + 1),
            {_SKIP}) END""", occurrence="(occurrence + 1)"),
}  # fmt: skip

_LIKE = "(subject, pattern, flags := 'c') AS " + _checked(
    f"regexp_full_match(subject, {_PATTERN})", position="1"
)
# Snowflake gives the whole match when asked for group 1 of a pattern that has none.
_GROUP = """coalesce(grp, CASE WHEN contains(flags, 'e')
    AND regexp_matches(regexp_replace(pattern, '\\\\.|\\[[^]]*\\]', '', 'g'), '\\([^?]')
    THEN 1 ELSE 0 END)"""

MACROS = {
    "regexp_like": _LIKE,
    "rlike": _LIKE,
    "regexp_count": "(subject, pattern, pos := 1, flags := 'c') AS "
    + _checked(f"len(regexp_extract_all({_SKIP}, {_PATTERN}))"),
    "regexp_substr": "(subject, pattern, pos := 1, occurrence := 1, flags := 'c', grp := NULL) AS "
    + _checked(
        f"regexp_extract_all({_SKIP}, {_PATTERN}, {_GROUP})[occurrence]", "pos", "occurrence"
    ),
    "regexp_instr": """(subject, pattern, pos := 1, occurrence := 1, after := 0, flags := 'c',
        grp := NULL) AS """
    + _checked(
        f"""coalesce(pos + CASE
        WHEN {_GROUP} = 0 THEN regexp_reach({_MARKED}, chr(65534 + after), occurrence)
        ELSE regexp_group_reach({_SKIP}, {_PATTERN}, {_GROUP}, after,
            regexp_reach({_MARKED}, chr(65534), occurrence)) END, 0)""",
        occurrence="occurrence",
    ),
}

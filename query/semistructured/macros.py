"""SQL macros: the helpers that lowered queries call, and Snowflake's regular expressions."""

_SKIP = "substr(subject, pos)"
_PATTERN = "regexp_with(pattern, flags)"
# Two noncharacters mark where each match starts and ends.
_MARKED = f"regexp_replace({_SKIP}, {_PATTERN}, chr(65534) || '\\0' || chr(65535), 'g')"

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
    "variant_concat": """(texts, separator) AS CASE WHEN texts IS NOT NULL THEN
        list_reduce(texts[2:], lambda a, b: a || separator || b, coalesce(texts[1], '')) END""",
    "variant_array": """(elements) AS CASE WHEN elements IS NOT NULL THEN ('[' || coalesce(
        array_to_string([coalesce(e::VARCHAR, 'null') FOR e IN elements], ','), '') || ']')::JSON
        END""",
    "variant_compact": "(elements) AS list_filter(elements, lambda e: e::VARCHAR <> 'null')",
    "variant_join": """(elements, separator) AS
        variant_concat([coalesce(variant_text(e), '') FOR e IN elements], separator)""",
    "variant_place": """(elements, place) AS
        CASE WHEN place < 0 THEN greatest(len(elements) + place, 0) ELSE place END""",
    "variant_slice": """(elements, first, stop) AS variant_array(
        elements[variant_place(elements, first) + 1 : variant_place(elements, stop)])""",
    # Past the end it pads with nulls, and with no place it appends.
    "variant_insert": """(elements, place, element) AS variant_array(
        list_resize(elements, coalesce(variant_place(elements, place), len(elements)))
        || [element::JSON]
        || elements[coalesce(variant_place(elements, place), len(elements)) + 1 :])""",
    "variant_member": "(key, value) AS to_json(key::VARCHAR)::VARCHAR || ':' || value::VARCHAR",
    "variant_object": """(members) AS CASE WHEN members IS NOT NULL THEN
        variant_parse('{' || coalesce(array_to_string(members, ','), '') || '}') END""",
    "variant_put": """(members, name, content, replaces) AS CASE
        WHEN NOT replaces AND list_contains([m['key'] FOR m IN members], name)
        THEN error('the object already has the key ' || name || '; pass true to replace it')
        ELSE variant_object(
            [variant_member(m['key'], m['value']) FOR m IN members
                IF m['key'] IS DISTINCT FROM name]
            || [variant_member(name, content)]) END""",
    # Of c and i the last wins.
    "regexp_with": """(pattern, flags) AS CASE WHEN regexp_matches(flags, '[^cimes]')
        THEN error('regular expression flags are c, i, m, e and s, not ' || flags)
        ELSE CASE WHEN regexp_matches(flags, 'i[^c]*$') THEN '(?i)' ELSE '' END
            || CASE WHEN contains(flags, 'm') THEN '(?m)' ELSE '' END
            || CASE WHEN contains(flags, 's') THEN '(?s)' ELSE '' END || pattern END""",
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
    "regexp_replace_from": f"""(subject, pattern, replacement, pos, occurrence, flags) AS
        left(subject, pos - 1) || CASE
        WHEN occurrence = 0 THEN regexp_replace({_SKIP}, {_PATTERN}, replacement, 'g')
        ELSE coalesce(
            left({_SKIP}, regexp_reach({_MARKED}, chr(65534), occurrence))
            || regexp_extract_all(regexp_replace({_SKIP}, {_PATTERN},
                chr(65534) || replacement || chr(65535), 'g'),
                '(?s)' || chr(65534) || '(.*?)' || chr(65535), 1)[occurrence]
            || substr({_SKIP}, regexp_reach({_MARKED}, chr(65535), occurrence) + 1),
            {_SKIP}) END""",
}

_LIKE = f"(subject, pattern, flags := 'c') AS regexp_full_match(subject, {_PATTERN})"
# Snowflake gives the whole match when asked for group 1 of a pattern that has none.
_GROUP = """coalesce(grp, CASE WHEN contains(flags, 'e')
    AND regexp_matches(regexp_replace(pattern, '\\\\.|\\[[^]]*\\]', '', 'g'), '\\([^?]')
    THEN 1 ELSE 0 END)"""

MACROS = {
    "regexp_like": _LIKE,
    "rlike": _LIKE,
    "regexp_count": f"""(subject, pattern, pos := 1, flags := 'c') AS
        len(regexp_extract_all({_SKIP}, {_PATTERN}))""",
    "regexp_substr": f"""(subject, pattern, pos := 1, occurrence := 1, flags := 'c', grp := NULL) AS
        regexp_extract_all({_SKIP}, {_PATTERN}, {_GROUP})[occurrence]""",
    "regexp_instr": f"""(subject, pattern, pos := 1, occurrence := 1, after := 0, flags := 'c',
        grp := NULL) AS CASE WHEN subject || pattern IS NOT NULL THEN coalesce(pos + CASE
            WHEN {_GROUP} = 0 THEN regexp_reach({_MARKED}, chr(65534 + after), occurrence)
            ELSE regexp_group_reach({_SKIP}, {_PATTERN}, {_GROUP}, after,
                regexp_reach({_MARKED}, chr(65534), occurrence)) END, 0) END""",
}

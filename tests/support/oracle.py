"""Stock DuckDB as the judge of answers."""

import re
from collections import Counter

import duckdb

_PHYSICAL = re.compile(r"/\*ours\*/.*", re.DOTALL)


def _text_rows(relation):
    """Rows as DuckDB prints them, which tells NaN, -0.0 and far dates apart as Python cannot."""
    cells = []
    for position, type_ in enumerate(relation.types, start=1):
        # The order of a sum of floats is not fixed, so its last digits are not either.
        is_float = str(type_) in ("DOUBLE", "FLOAT")
        # Nor is a NaN's sign: it is up to the processor, and a group has that of any of its rows.
        rounded = f"replace(printf('%.11g', #{position}), '-nan', 'nan')"
        cells.append(rounded if is_float else f"#{position}::VARCHAR")
    return relation.project(", ".join(cells)).fetchall()


class Oracle:
    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})
        self.connection.execute("SET TimeZone = 'UTC'")

    def execute(self, sql, parameters=None):
        """Run a statement, without whatever follows the mark /*ours*/."""
        return self.connection.execute(_PHYSICAL.sub("", sql), parameters)

    def assert_same(self, found, sql, parameters=None, ordered=False, note=""):
        """`found`, an Arrow table, must have the names, types and rows that `sql` gives here."""
        expected = self.connection.sql(sql, params=parameters)
        assert found.column_names == expected.columns, f"{sql} {note}"
        numbered = found.rename_columns([f"c{index}" for index in range(found.num_columns)])
        ours = self.connection.from_arrow(numbered)
        for our_type, their_type in zip(ours.types, expected.types, strict=True):
            if not re.search(r'"NULL"|ENUM|\[\d', str(their_type)):  # We have no such types.
                assert str(our_type) == str(their_type), f"{sql} {note}"
        arrange = list if ordered else Counter
        found_rows = arrange(_text_rows(ours))
        assert found_rows == arrange(_text_rows(expected)), f"{sql} {note}"

"""An engine in the test's own process, whose tuple mover runs only when asked."""

import secrets

import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.errors import StylobateError
from stylobate.query.engine import Engine

# Limits so small that a few rows make direct loads, many containers and split segments.
SMALL = StoreOptions(
    direct_rows=40, automatic_order_rows=30, container_rows=64, segment_rows_min=16
)


class Database:
    def __init__(self, directory, options=None):
        self.directory = directory
        self.options = options
        self.notices = []
        self._open()

    def _open(self):
        self.engine = Engine.open(self.directory, self.options, run_mover=False)
        self.session = self.connect()

    def connect(self, user="tester", is_superuser=True):
        return self.engine.open_session(
            user, is_superuser=is_superuser, on_notice=self.notices.append
        )

    def restart(self):
        self.engine.close()
        self._open()

    def close(self):
        self.engine.close()

    def run(self, sql, *parameters):
        """The last statement's result, as an Arrow table."""
        return self.session.run(sql, parameters)

    def rows(self, sql, *parameters):
        return rows_of(self.run(sql, *parameters))

    def value(self, sql, *parameters):
        [(value,)] = self.rows(sql, *parameters)
        return value

    def explain(self, sql, *parameters):
        return "".join(f"{line}\n" for (line,) in self.rows(f"EXPLAIN {sql}", *parameters))

    @property
    def last_query(self):
        """Its row of `sys.queries`."""
        return self.engine.history.records()[-1]

    def task(self, name):
        self.run("SELECT do_tm_task($1)", name)


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def sqlstate_of(session, sql):
    """The code with which a statement must fail."""
    with pytest.raises(StylobateError) as failure:
        session.run(sql)
    return failure.value.sqlstate


def key_file(folder, name):
    path = folder / name
    path.write_text(secrets.token_hex(32) + "\n")
    path.chmod(0o600)
    return path

"""`stylobate design`, and the designer at work in a real daemon."""

import json

from tests.support.daemon import Daemon, wait_until

BY_KIND = "SELECT kind, sum(n) FROM events WHERE kind <> {} GROUP BY 1"
BY_PLACE = "SELECT place, max(n) FROM events GROUP BY 1"


def test_the_command_and_the_background_designer(tmp_path):
    workload = tmp_path / "dashboard.sql"
    workload.write_text(f"-- The map\n{BY_PLACE};\n", "utf-8-sig")
    with Daemon(tmp_path) as daemon, daemon.connect() as connection:
        connection.execute(
            "CREATE TABLE events ORDER BY n AS"
            " SELECT hash(i) >> 24 AS n, i % 7 AS kind, i % 11 AS place FROM range(100000) AS t(i)"
        )
        report = daemon.run("design", "--workload", workload).stdout
        assert "CREATE PROJECTION" in report and f"Helps: {BY_PLACE}" in report
        applied = daemon.run("design", "--workload", workload, "--apply", "--json").stdout
        assert [change["state"] for change in json.loads(applied)] == ["done"]
        assert daemon.run("design", "--budget", "half", check=False).returncode == 2
        for kind in range(3):
            connection.query(BY_KIND.format(kind))
        designed = "SELECT name FROM sys.projections WHERE origin = 'designer'"
        wait_until(lambda: len(connection.query(designed)) == 2, seconds=60)
        plan = connection.query(f"EXPLAIN {BY_KIND.format(5)}").column(0).to_pylist()
        assert "projection: events_per_kind" in plan[1]

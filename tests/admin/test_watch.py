"""Kills the daemon while files are written, appended to and rotated.

STYLOBATE_TEST_KILLS=50 makes it a long run.
"""

import itertools
import json
import os
import random
import shutil
import threading
import time

import pytest

from tests.support.daemon import Daemon
from tests.support.files import eventually

KILLS = int(os.environ.get("STYLOBATE_TEST_KILLS", "3"))


class Writer(threading.Thread):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.stopping = threading.Event()
        self.row_count = 0
        self._random = random.Random(5)

    def run(self):
        for turn in itertools.count():
            self._append(self._random.choice(["renamed.csv", "copied.csv", f"small-{turn}.csv"]))
            if turn % 7 == 6:
                self._rotate(turn)
            if self.stopping.wait(0.01):
                return

    def _append(self, name):
        """In two writes, cut anywhere."""
        ids = range(self.row_count, self.row_count + self._random.randint(1, 20))
        self.row_count = ids.stop
        with (self.folder / name).open("ab", buffering=0) as file:
            text = "id,twice\n" * (not file.tell()) + "".join(f"{n},{n * 2}\n" for n in ids)
            cut = self._random.randrange(len(text))
            file.write(text[:cut].encode())
            time.sleep(0.01)
            file.write(text[cut:].encode())

    def _rotate(self, turn):
        renamed, copied = self.folder / "renamed.csv", self.folder / "copied.csv"
        if renamed.exists():
            renamed.rename(f"{renamed}.{turn}")
        if copied.exists():
            shutil.copy(copied, f"{copied}.{turn}")
            time.sleep(self._random.choice([0, 0.1]))
            os.truncate(copied, 0)


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as running:
        yield running


def test_each_row_loads_once_however_the_daemon_dies(daemon, tmp_path):
    def totals():
        with daemon.connect() as connection:
            sql = "SELECT count(*) AS a, count(DISTINCT id) FILTER (twice = id * 2) b FROM events"
            return list(connection.records(sql)[0].values())

    folder = tmp_path / "in"
    folder.mkdir()
    daemon.run("watch", "add", folder, "--table", "events", "--pattern", "*.csv")
    writer, pauses = Writer(folder), random.Random(9)
    writer.start()
    try:
        for _ in range(KILLS):
            time.sleep(pauses.uniform(0.5, 1.5))
            daemon.kill()
            daemon.start()
    finally:
        writer.stopping.set()
        writer.join()
    eventually(totals, [writer.row_count] * 2, seconds=60)
    daemon.stop()
    daemon.start()
    (folder / "written-after-all-others.csv").write_text("id,twice\n-1,-2\n")
    eventually(totals, [writer.row_count + 1] * 2)
    (watch,) = json.loads(daemon.run("watch", "list", "--json").stdout)
    assert (watch["failed_files"], watch["row_count"]) == (0, writer.row_count + 1)
    daemon.run("watch", "remove", folder)
    assert "not watched" in daemon.run("watch", "retry", folder, check=False).stderr

"""Fifty clients read and write while the mover and the designer run.

    python -m tests.daemon.soak SECONDS

Readers check invariants all along. At the end, and again after a restart, the totals must be those
that were acknowledged. Memory, threads and descriptors must be no higher in the last quarter of
the run than in the second; the first is for caches to fill.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from tests.support.daemon import Daemon

ACCOUNT_COUNT = 100
BALANCE = 1000
BATCHES_KEPT = 20  # By each writer, so that the data stops growing.
# How much more the last quarter may use: a factor, and an amount.
LEEWAY = {"memory_mb": (1.1, 16), "threads": (1, 4), "descriptors": (1, 8)}
UNBALANCED = "HAVING sum(amount) <> 0"

SCHEMA = f"""
    CREATE TABLE events (writer INT, batch INT, kind VARCHAR, amount BIGINT) ORDER BY writer, batch;
    CREATE PROJECTION by_kind AS SELECT kind, amount FROM events ORDER BY kind;
    CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT);
    INSERT INTO accounts SELECT i, {BALANCE} FROM range({ACCOUNT_COUNT}) t(i);
    CREATE TABLE counters (id INT PRIMARY KEY, n BIGINT)
"""


class Client:
    """It keeps what the daemon acknowledged: rows by batch, and increments of the counters."""

    def __init__(self, number, step):
        self.number, self.step = number, step
        self.chance = random.Random(number)
        self.batches = {}
        self.increments = self.step_count = 0

    def run(self, daemon, is_running):
        while is_running():
            with daemon.psycopg() as connection:  # Connections come and go too.
                for _ in range(50):
                    if is_running():
                        self.step(self, connection)
                        self.step_count += 1
                        time.sleep(self.chance.random() / 10)

    def append(self, connection):
        """A batch's amounts add up to nothing, so a reader can tell if it sees a part of one."""
        batch, pair_count = self.step_count, self.chance.choice([1] * 30 + [200] * 9 + [20_000])
        kinds = [f"kind {self.chance.randrange(40)}" for _ in range(pair_count)]
        if pair_count == 1:
            row = f"({self.number}, {batch}, %s, %s)"
            connection.execute(f"INSERT INTO events VALUES {row}, {row}", [*kinds, 5, *kinds, -5])
        else:
            with connection.cursor().copy("COPY events FROM STDIN (FORMAT csv)") as copy:
                heads = (f"{self.number},{batch},{kind}" for kind in kinds)
                copy.write("".join(f"{head},{n}\n{head},{-n}\n" for n, head in enumerate(heads)))
        self.batches[batch] = 2 * pair_count
        if len(self.batches) > 2 * BATCHES_KEPT:
            old = sorted(self.batches)[:BATCHES_KEPT]
            sql = "DELETE FROM events WHERE writer = %s AND batch <= %s"
            deleted = connection.execute(sql, [self.number, old[-1]]).rowcount
            assert deleted == sum(map(self.batches.pop, old))

    def transfer(self, connection):
        with connection.transaction(force_rollback=self.chance.random() < 0.1):
            for change in (7, -7):
                sql = "UPDATE accounts SET balance = balance + %s WHERE id = %s"
                connection.execute(sql, [change, self.chance.randrange(ACCOUNT_COUNT)])

    def count(self, connection):
        connection.execute(
            "INSERT INTO counters VALUES (%s, 1) ON CONFLICT DO UPDATE SET n = n + 1",
            [self.chance.randrange(10)],
        )
        self.increments += 1

    def read(self, connection):
        writer, kind = self.chance.randrange(16), self.chance.randrange(40)
        wrong_rows = self.chance.choice(
            [
                f"SELECT kind FROM events GROUP BY 1 {UNBALANCED}",
                f"SELECT batch FROM events WHERE writer = {writer} GROUP BY 1 {UNBALANCED}",
                f"SELECT 1 FROM events WHERE kind = 'kind {kind}' {UNBALANCED}",
                f"SELECT id FROM events JOIN accounts ON writer = id GROUP BY 1 {UNBALANCED}",
                f"SELECT 1 FROM accounts HAVING sum(balance) <> {ACCOUNT_COUNT * BALANCE}",
            ]
        )
        assert connection.execute(wrong_rows).fetchall() == [], wrong_rows


def resources(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {
        "memory_mb": int(status["VmRSS"].split()[0]) >> 10,
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def check_totals(daemon, clients):
    with daemon.psycopg() as connection:
        stored = connection.execute("SELECT writer, batch, count(*) FROM events GROUP BY 1, 2")
        assert set(stored) == {(c.number, *batch) for c in clients for batch in c.batches.items()}
        totals = "SELECT (SELECT sum(n) FROM counters), sum(balance) FROM accounts"
        increments = sum(client.increments for client in clients)
        assert connection.execute(totals).fetchone() == (increments, ACCOUNT_COUNT * BALANCE)
        assert connection.execute("FROM check_store()").fetchall() == []


def grown_resources(samples):
    quarter = len(samples) // 4
    grown = []
    for name, (factor, amount) in LEEWAY.items():
        quarters = [samples[start * quarter :][:quarter] for start in range(4)]
        levels = [statistics.median(sample[name] for sample in part) for part in quarters]
        print(f"{name}, median of each quarter: {levels}; peak {max(s[name] for s in samples)}")
        if levels[3] > levels[1] * factor + amount:
            grown.append(name)
    return grown


def soak(folder, seconds):
    steps = [Client.append] * 16 + [Client.transfer] * 5 + [Client.count] * 4 + [Client.read] * 25
    clients = [Client(number, step) for number, step in enumerate(steps)]
    daemon = Daemon(folder, "--memory", "768MB", "--designer", "auto", STYLOBATE_HISTORY="20s")
    with daemon, ThreadPoolExecutor(len(clients)) as pool:
        with daemon.psycopg() as connection:
            connection.execute(SCHEMA)
        samples, ends_at = [], time.monotonic() + seconds
        runs = [pool.submit(c.run, daemon, lambda: time.monotonic() < ends_at) for c in clients]
        try:
            while not wait(runs, 0.5, FIRST_EXCEPTION).done:
                samples.append(resources(daemon.process.pid))
        finally:
            ends_at = 0
        for run in runs:
            run.result()
        check_totals(daemon, clients)
        with daemon.psycopg() as connection:
            tasks = connection.execute("SELECT task, sum(runs)::INT FROM sys.mover GROUP BY 1")
            print("mover:", dict(tasks.fetchall()))
    with daemon:
        check_totals(daemon, clients)
    assert " error: " not in daemon.log, daemon.log
    done = sum((Counter({c.step.__name__: c.step_count}) for c in clients), Counter())
    print(f"the totals are right after {dict(done)}")
    return grown_resources(samples)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if grown := soak(scratch, float(sys.argv[1])):
            sys.exit(f"still growing: {', '.join(grown)}")

"""Writes the stores of the present format version: `python -m tests.stored.writing`.

A version's stores are written once. After its release they never change, and a new version of the
format gets a folder of its own.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from stylobate.catalog.database import VERSION
from stylobate.catalog.options import StoreOptions
from tests.support.engine import Database

VARIANTS = ("plain", "encrypted")
_KEY = "the key of the encrypted test store, which is no secret"


def folder_of(version):
    return Path(__file__).parent / f"version_{version}"


def statements(version):
    return (folder_of(version) / "contents.sql").read_text().split(";\n")[:-1]


def open_store(folder, variant):
    options = StoreOptions(buddy_dir=folder / variant / "buddy", segment_rows_min=100)
    if variant == "encrypted":
        (folder / "key").write_text(_KEY)
        (folder / "key").chmod(0o600)
        options = replace(options, key_file=folder / "key")
    return Database(folder / variant / "data", options)


def write(variant):
    with tempfile.TemporaryDirectory() as scratch:
        database = open_store(Path(scratch), variant)
        for sql in statements(VERSION):
            if "/*theirs*/" not in sql:
                database.run(sql)
        database.close()
        target = folder_of(VERSION) / variant
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(Path(scratch, variant), target, ignore=shutil.ignore_patterns("*.lock"))


if __name__ == "__main__":
    for name in VARIANTS:
        write(name)

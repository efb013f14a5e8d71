"""Runs the page's examples in order. A `text` block is what the example before it prints."""

import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from tests.support.daemon import COMMAND, Daemon, clean_environment, require_program, wait_until

PAGE = Path(__file__).parents[2] / "docs" / "getting-started.md"
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
PREAMBLES = {"sh": f'stylobate() {{ {shlex.join(COMMAND)} "$@"; }}\n', "python": ""}


def output_of(language, code, folder, daemon):
    done = subprocess.run(
        [*INTERPRETERS[language], PREAMBLES[language] + code],
        env=clean_environment(STYLOBATE_DATA=daemon.data_dir, PSQLRC=folder / "no-psqlrc"),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, code + done.stderr
    return done.stdout


def test_the_examples_print_what_the_page_shows(tmp_path):
    require_program("psql")
    installation, *blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert installation[1].endswith("stylobate serve\n")  # `Daemon` stands for this block.
    with Daemon(tmp_path) as daemon:
        for (language, code), (following, shown) in pairwise([*blocks, ("", "")]):
            if language != "text":
                printed = output_of(language, code, tmp_path, daemon)
                assert following != "text" or printed == shown, code
            if "watch add" in code:
                wait_until(lambda: "east" in daemon.run("sql", "FROM sales").stdout)

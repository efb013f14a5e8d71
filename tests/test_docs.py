"""Runs each page's examples in order, on a daemon of its own.

A `text` block is what the example before it prints, and a block inside an HTML comment sets the
scene. `/srv` stands for a scratch folder. After its language, a block may say:

    fails            it must fail, and the `text` block has its error
    eventually       it is repeated until it prints what is shown
    tested-in=PATH   it needs root, Spark or a daemon of its own, and is left to that file
"""

import re
import shlex
import subprocess
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.daemon import COMMAND, Daemon, clean_environment, require_program
from tests.support.files import eventually

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*) ?(.*)\n([\s\S]*?)^```", re.MULTILINE)
# The architecture has only a diagram, and the benchmarks have their own target.
PAGES = sorted(
    {*ROOT.glob("docs/*.md")} - {ROOT / "docs/benchmarks.md", ROOT / "docs/architecture.md"}
)
RUNNERS = {
    "sh": ["sh", "-ec", f'stylobate() {{ {shlex.join(COMMAND)} "$@"; }}; eval "$(cat)"'],
    "sql": ["sh", "-c", 'psql -Xq -h "$STYLOBATE_DATA" -v ON_ERROR_STOP=1 -P footer=off'],
    "python": [sys.executable, "-"],
}


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    for (language, mark, code), (following, _, shown) in pairwise([*blocks, ("", "", "")]):
        if mark.startswith("tested-in="):
            assert (ROOT / mark.removeprefix("tested-in=")).exists()
        elif language != "text":
            yield RUNNERS[language], mark, code, lines(shown) if following == "text" else None


def lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def output_of(runner, mark, code, daemon):
    folder = daemon.data_dir.parent
    done = subprocess.run(
        runner,
        input=code.replace("/srv", f"{folder}/srv").replace("/run/stylobate", str(daemon.data_dir)),
        env=clean_environment(STYLOBATE_DATA=daemon.data_dir),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode != 0) == (mark == "fails"), code + done.stderr
    return lines(done.stderr if mark == "fails" else done.stdout)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if [*examples(page)]], ids=lambda p: p.stem
)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path):
    require_program("psql")
    with Daemon(tmp_path) as daemon:
        for runner, mark, code, shown in examples(page):
            run = partial(output_of, runner, mark, code, daemon)
            if shown is None:
                run()
            else:
                eventually(run, shown, seconds=20 if mark == "eventually" else 0)

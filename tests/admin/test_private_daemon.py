"""Commands with no daemon running."""

from concurrent.futures import ThreadPoolExecutor

from stylobate.daemon.claim import is_claimed
from tests.support.daemon import run_command, wait_until


def test_no_spawn_forbids_it(tmp_path):
    done = run_command(tmp_path, "status", "--no-spawn", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no daemon is listening" in done.stderr


def test_a_daemon_that_cannot_start_says_why(tmp_path):
    (tmp_path / "stylobate.toml").write_text("nonsense = 1")
    done = run_command(tmp_path, "status", check=False)
    assert done.returncode == 1
    assert 'unknown key "nonsense"' in done.stderr


def test_commands_at_once_on_a_path_too_long_for_a_socket(tmp_path):
    data = tmp_path / ("long, odd 'name' " * 8)
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda n: run_command(data, "sql", f"CREATE TABLE t{n} (a INT)"), "123")
        )
    assert [run.stdout for run in runs] == ["CREATE TABLE\n"] * 3
    assert any("starting a private one" in run.stderr for run in runs)
    wait_until(lambda: not is_claimed(data))


def test_the_demo_runs_and_leaves_the_data_directory_alone(tmp_path):
    output = run_command(tmp_path / "data", "demo", "--rows", 5000).stdout
    assert "coffee" in output and "rows of by_time" in output and "bytes a row" in output
    assert not (tmp_path / "data").exists()

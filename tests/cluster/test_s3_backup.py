import json

from tests.cluster.conftest import SHOP, add_sales
from tests.support.daemon import Daemon, run_command
from tests.support.object_store import BUCKET, SECRET
from tests.support.spark import LOOPBACK, listening_addresses

TOTALS = "SELECT count(*) AS n, sum(id)::BIGINT AS ids FROM sales"


def test_the_server_listens_on_loopback_only(s3):
    addresses = listening_addresses([s3.process_id])
    assert addresses
    assert addresses <= LOOPBACK


def test_backups_are_incremental_and_restore(s3, tmp_path):
    url = f"s3://{BUCKET}/nightly"

    def back_up():
        report = json.loads(daemon.run("backup", url, "--json", **s3.environment()).stdout)
        return report["files_copied"], report["files_kept"]

    with Daemon(tmp_path) as daemon, daemon.connect() as connection:
        connection.execute(SHOP)
        add_sales(connection, 0, 40_000)
        assert back_up() == (2, 0)
        add_sales(connection, 20_000, 60_000)
        connection.execute("DELETE FROM sales WHERE id < 5")
        assert back_up() == (2, 2)
        replaced = s3.names("nightly/containers")
        connection.execute("SELECT do_tm_task('mergeout')")
        back_up()
        assert replaced < s3.names("nightly/containers")  # A query may still be reading them.
        add_sales(connection, 60_000, 60_010)
        back_up()
        assert replaced.isdisjoint(s3.names("nightly/containers"))
        expected = connection.records(TOTALS)
        assert SECRET not in daemon.log + str(connection.records("FROM sys.queries"))
    run_command(tmp_path / "restored", "restore", url, **s3.environment())
    answer = run_command(tmp_path / "restored", "sql", TOTALS, "--format", "json")
    assert [json.loads(answer.stdout)] == expected


def test_mistakes_are_named_and_overwrite_nothing(s3, shop, tmp_path):
    def failure(url):
        return shop.run("backup", url, check=False).stderr

    with s3.files.open_output_stream(f"{BUCKET}/photos/cat.jpg") as stream:
        stream.write(b"cat")
    with s3.files.open_output_stream(f"{BUCKET}/other/backup.json") as stream:
        stream.write(b'{"store": "another"}')
    assert "neither empty" in failure(s3.url("photos"))
    assert "another store" in failure(s3.url("other"))
    assert 'did you mean "region"' in failure(s3.url("new") + "&regoin=x")
    denied = failure(s3.url("new", secret="wrong-secret"))
    assert f"s3://{BUCKET}/new" in denied
    assert "wrong-secret" not in denied
    missing = run_command(tmp_path / "data", "restore", s3.url("photos"), check=False)
    assert "does not hold a finished" in missing.stderr
    assert s3.names("photos") == {"cat.jpg"}

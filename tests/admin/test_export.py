import pyarrow.parquet as pq

from tests.support.daemon import Daemon


def test_export_writes_files_and_all_that_rebuilds_the_database(tmp_path):
    def contents():
        with daemon.connect() as connection:
            tables = ("sys.definitions", "big", '"../odd"')
            return [connection.query(f"FROM {table}").to_pylist() for table in tables]

    with Daemon(tmp_path) as daemon:
        daemon.run(
            "sql",
            """CREATE TABLE sales (id INT PRIMARY KEY, amount DECIMAL(9,2)) ORDER BY amount;
            INSERT INTO sales VALUES (1, 2.5), (2, 30); CREATE TABLE "../odd" (a INT);
            CREATE VIEW big AS FROM sales WHERE amount > 10 -- only these""",
        )
        query = "SELECT id FROM sales ORDER BY id;"
        assert daemon.run("export", query, "-", "--format", "json").stdout == '{"id":1}\n{"id":2}\n'
        daemon.run("export", "sales", "sales.parquet", cwd=tmp_path)
        assert pq.read_table(tmp_path / "sales.parquet")["id"].to_pylist() == [1, 2]
        assert (
            daemon.run("export", "sale", "sales.parquet", cwd=tmp_path, check=False).returncode == 1
        )
        assert len(pq.read_table(tmp_path / "sales.parquet")) == 2

        before = contents()
        daemon.run("export", "--all", tmp_path / "dump")
        daemon.run("sql", 'DROP VIEW big; DROP TABLE sales, "../odd"')
        for script in "schema.sql", "load.sql":
            daemon.run("sql", "-f", tmp_path / "dump" / script)
        assert contents() == before

"""The files in deploy/, checked by the programs that read them."""

import http.client
import json
import re
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from tests.support.daemon import require_program, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command, **options):
    require_program(command[0])
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr


def dashboard_queries():
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    expressions = (target["expr"] for panel in panels for target in panel["targets"])
    return [e.replace("$__rate_interval", "1m").replace("$instance", ".*") for e in expressions]


def test_systemd_accepts_the_unit(tmp_path):
    # The only change is to the program's path, which systemd wants to exist.
    unit = (DEPLOY / "stylobate.service").read_text()
    copy = tmp_path / "stylobate.service"
    copy.write_text(re.sub(r"(?m)^ExecStart=\S+", f"ExecStart={sys.executable}", unit))
    run("systemd-analyze", "verify", "--recursive-errors=no", copy)


def test_promtool_accepts_the_metrics_and_the_rules(daemon):
    run("promtool", "check", "metrics", input=daemon.fetch("/metrics")[1])
    run("promtool", "check", "rules", DEPLOY / "alerts.yml")
    run("promtool", "test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_rules_and_dashboard_name_only_metrics_that_exist(daemon):
    declared = set(re.findall(r"(?m)^# TYPE (\w+)", daemon.fetch("/metrics")[1]))
    text = (DEPLOY / "alerts.yml").read_text() + " ".join(dashboard_queries())
    named = re.findall(r"\b(?:stylobate|process)_\w+", text)
    assert {name.removesuffix("_bucket") for name in named} - declared == set()


def test_unknown_pages_are_not_found(daemon):
    assert daemon.fetch("/secrets")[0] == 404


def test_prometheus_scrapes_the_daemon_and_runs_the_dashboard(daemon, tmp_path):
    require_program("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    job = {"job_name": "stylobate", "static_configs": [{"targets": [daemon.metrics_address]}]}
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(DEPLOY / "alerts.yml")],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    def ask(expression):
        with suppress(OSError, ValueError), closing(http.client.HTTPConnection(address)) as server:
            server.request("GET", f"/api/v1/query?query={quote(expression)}")
            return json.load(server.getresponse())
        return {}

    with daemon.connect() as connection:
        connection.execute("SELECT 1")
    command = ["prometheus", f"--web.listen-address={address}", "--log.level=error"]
    # Debian's build defaults to the system's own configuration and storage.
    command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
    with subprocess.Popen(command) as prometheus:
        try:
            counted = 'stylobate_queries_total{kind="select", outcome="ok"} >= 1'
            wait_until(lambda: ask(counted).get("data", {}).get("result"), seconds=60)
            assert [e for e in dashboard_queries() if ask(e)["status"] != "success"] == []
        finally:
            prometheus.terminate()

"""A real S3 server, SeaweedFS, with every listener on 127.0.0.1."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from pyarrow import fs

from tests.support.daemon import require_program

KEY, SECRET, BUCKET = "tester", "not/a+secret", "lake"
# Without these, the AWS library may look for a region or keys beyond this machine.
NO_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
_SERVICES = ("master", "volume", "filer", "s3")
_START_SECONDS_MAX = 90


class ObjectStore:
    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def url(self, prefix, secret="not%2Fa%2Bsecret"):
        options = f"region=us-east-1&endpoint_override={self.endpoint}"
        return f"s3://{KEY}:{secret}@{BUCKET}/{prefix}?{options}"

    def environment(self):
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        return {**NO_LOOKUPS, **keys, "AWS_ENDPOINT_URL": self.endpoint}

    def names(self, prefix):
        selector = fs.FileSelector(f"{BUCKET}/{prefix}", allow_not_found=True, recursive=True)
        return {entry.base_name for entry in self.files.get_file_info(selector) if entry.is_file}


def _free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


@contextmanager
def object_store(folder):
    require_program("weed")
    assert NO_LOOKUPS.items() <= os.environ.items()
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    actions = {"actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | actions]}))
    flags = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    command = [
        *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.peers=none"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.iam=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
        *("-filer.localSocket=filer.socket", "-s3.localSocket=s3.socket"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        store, deadline = ObjectStore(ports["s3.port"]), time.monotonic() + _START_SECONDS_MAX
        store.process_id = process.pid
        while not _is_ready(store):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "weed.log").read_text()
            time.sleep(0.2)
        yield store
    finally:
        process.kill()
        process.wait()


def _is_ready(store):
    try:
        store.files.create_dir(BUCKET)
        with store.files.open_output_stream(f"{BUCKET}/ready") as stream:
            stream.write(b"yes")
    except OSError:
        return False
    return True

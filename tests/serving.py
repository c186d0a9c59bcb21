"""`ck serve` on a free loopback port, and the scenarios and uploads that its tests share."""

import base64
import contextlib
import hashlib
import re
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import requests

from support import wait_until

MODULE = "experiment.scenario.mobile"


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def request(self, method, path, **options):
        with session() as client:
            return client.request(method, self.url + path, timeout=60, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json=json, **options)


def session():
    """One that no proxy setting can lead away from loopback."""
    client = requests.Session()
    client.trust_env = False
    return client


@contextlib.contextmanager
def serving(cli, *flags, env=None):
    """A later `--port=N` among the flags brings a server back at its old address."""
    port = [] if any(str(flag).startswith("--port=") for flag in flags) else ["--port=0"]
    with tempfile.NamedTemporaryFile(dir=cli.home.parent, suffix=".log") as output:
        log = Path(output.name)
        with cli.start("serve", *port, *flags, env=env, stdout=output, stderr=output) as process:

            def address():
                assert process.poll() is None, log.read_text()
                return re.search(r"serving at (\S+)\n", log.read_text())

            try:
                wait_until(address, "the server to listen")
                yield Server(address()[1], process, log)
            finally:
                process.kill()
        assert "Traceback" not in log.read_text(), log.read_text()


def item(place, text="", **keys):
    """One of a scenario's `files`."""
    path, _, filename = place.rpartition("/")
    md5 = hashlib.md5(text.encode()).hexdigest()
    return {"path": path, "filename": filename, "md5": md5, "file_size": len(text), **keys}


def add_scenario(cli, name, files=None, **meta):
    """Returns its UID. Unless the meta lists files, it lists all those given."""
    listed = [item(place, text) for place, text in (files or {}).items()]
    folder = cli.add(f"{MODULE}:{name}", {"title": name, "files": listed} | meta, files)
    return (folder.parent / ".cm" / f"alias-a-{name}").read_text().strip()


def result(scenario, name="Phone", times=(0.5,), **fields):
    return {
        "id": uuid.uuid4().hex,
        "scenario": scenario,
        "device": {"name": name, "abi": "arm64-v8a"},
        "samples": [{"execution_time": time} for time in times],
    } | fields


def correction(upload, photo, **fields):
    return {
        "id": uuid.uuid4().hex,
        "result": upload["id"],
        "correct_answer": "teapot",
        "image_base64": base64.b64encode(photo).decode(),
    } | fields

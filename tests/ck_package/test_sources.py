import hashlib
import io
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import git, snapshot

DATA = random.Random(0).randbytes(400_000)


class Handler(BaseHTTPRequestHandler):
    """Serves `server.content`, but never the bytes past `server.limit`."""

    def do_GET(self):
        server = self.server
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(asked)
        if "absent" in self.path:
            return self.send_error(404)
        start = asked if server.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start : server.limit])
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.limit, server.ranges, server.starts = DATA, None, True, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def from_url(cli, url, content=DATA, **more):
    source = {"url": url, "sha256": hashlib.sha256(content).hexdigest(), **more}
    cli.add("package:p", {"source": source})


def installed(cli, *options):
    files = snapshot(Path(cli.json("install", "package:p", *options)["path"]))
    return {
        name: content for name, content in files.items() if not name.startswith(("ck-", ".ck-"))
    }


def test_an_archive_is_downloaded_once_and_unpacked_without_its_top_folder(cli, server):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        info = tarfile.TarInfo("p-1.0/src/data")
        info.size = len(DATA)
        tar.addfile(info, io.BytesIO(DATA))
    server.content = packed.getvalue()
    from_url(cli, f"{server.url}/p.tar.gz", server.content)
    cli.ok("install", "package:p", "--dry-run")
    assert server.starts == []
    assert "Downloading p.tar.gz" in cli.ok("install", "package:p").stderr
    assert installed(cli, "--env.OTHER=build") == {"src/data": DATA}
    assert server.starts == [0]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_is_cut_short_resumes(cli, server, ranges):
    server.limit, server.ranges = 200_000, ranges
    from_url(cli, f"{server.url}/data.bin")
    assert "cut short" in cli.fails("install", "package:p").stderr
    server.limit = None
    assert installed(cli) == {"data.bin": DATA}
    assert 0 < server.starts[-1] <= 200_000


def test_a_wrong_checksum_is_reported_and_no_bad_file_is_kept(cli, server):
    server.content = b"<html>Please sign in</html>"
    from_url(cli, server.url.replace("//", "//me:secret@") + "/data.bin")
    error = cli.fails("install", "package:p").stderr
    for content in (DATA, server.content):
        assert hashlib.sha256(content).hexdigest() in error
    assert "secret" not in error
    assert not any(snapshot(cli.tools / "downloads").values())


def test_mirrors_are_tried_in_turn(cli, server, tmp_path):
    mirrors = [{"url": f"{server.url}/absent"}, {"url": f"{server.url}/here"}]
    from_url(cli, (tmp_path / "local copy").as_uri(), mirrors=mirrors, into="data")
    assert installed(cli) == {"data/local copy": DATA}


def test_a_git_source_is_checked_out_at_its_revision(cli, tmp_path):
    upstream = tmp_path / "up stream"
    git(tmp_path, "init", upstream)
    for version in ("1", "2"):
        (upstream / "version").write_text(version)
        git(upstream, "add", ".")
        git(upstream, "commit", "-m", version)
        git(upstream, "tag", f"v{version}")
    cli.add("package:p", {"source": {"git": str(upstream), "revision": "$<<TAG>>$"}})
    assert installed(cli, "--env.TAG=v1") == {"version": b"1"}
    commit = git(upstream, "rev-parse", "HEAD")
    assert installed(cli, f"--env.TAG={commit}") == {"version": b"2"}
    assert "has no branch or tag v3" in cli.fails("install", "package:p", "--env.TAG=v3").stderr

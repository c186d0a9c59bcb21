"""Downloads from servers that are busy, flaky or private."""

import base64
import contextlib
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ck import CkError, Reporter
from ck_package.sources.download import fetch_checked
from ck_package.sources.source import Mirror, download
from support import snapshot

DATA = b"weights" * 1000
SHA256 = hashlib.sha256(DATA).hexdigest()
TOKEN = "s3cret-value"
DROP = (None, {})


class Handler(BaseHTTPRequestHandler):
    """Gives each of `server.answers` once, and then the file."""

    def do_GET(self):
        server = self.server
        server.logins.append(self.headers.get("Authorization"))
        status, headers = server.answers.pop(0) if server.answers else (200, {})
        if status:
            body = DATA if status == 200 else b""
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Notes(Reporter):
    text = ""

    def note(self, text):
        self.text += f"{text}\n"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with contextlib.ExitStack() as stack:

        def start(*answers):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.answers, server.logins = list(answers), []
            server.url = f"http://127.0.0.1:{server.server_port}/data.bin"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(time, "sleep", waited.append)
    return waited


@pytest.fixture
def fetch(tmp_path):
    def run(server, *token_variable, reporter=None):
        mirror = Mirror(server.url, SHA256, *token_variable)
        return download(reporter or Reporter(), [mirror], [tmp_path], "data.bin").read_bytes()

    return run


def test_an_install_outlasts_a_busy_and_flaky_server(cli, serve):
    server = serve(DROP, (429, {"Retry-After": "1"}), (503, {"Retry-After": "1"}))
    cli.add("package:p", {"source": {"url": server.url, "sha256": SHA256}})
    notes = cli.ok("install", "package:p").stderr
    assert "HTTP 429 Too Many Requests; trying again in 1 s" in notes
    assert (cli.tools / "downloads" / SHA256).read_bytes() == DATA


def test_a_scenarios_file_waits_as_long_as_it_is_told(serve, waits, tmp_path):
    server = serve((503, {"Retry-After": "nonsense"}), (429, {"Retry-After": "45"}))
    fetch_checked(Reporter(), server.url, tmp_path / "file", "file", lambda _: "")
    assert ((tmp_path / "file").read_bytes(), waits) == (DATA, [45])


@pytest.mark.parametrize(
    ("answer", "requests", "complaint"),
    [
        ((503, {}), 6, "HTTP 503"),
        (DROP, 6, "closed connection"),
        ((429, {"Retry-After": "86400"}), 1, "HTTP 429.*Retry-After: 86400"),
        ((404, {}), 1, "HTTP 404"),
    ],
)
def test_retries_are_bounded(serve, fetch, waits, answer, requests, complaint):
    server = serve(*[answer] * 10)
    with pytest.raises(CkError, match=complaint):
        fetch(server)
    assert (len(server.logins), sum(waits) <= 15) == (requests, True)


def test_a_token_goes_to_its_own_server_only(serve, fetch, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", f"{TOKEN}\n")
    storage, notes = serve(), Notes()
    hub = serve((503, {}), (302, {"Location": "/moved"}), (302, {"Location": storage.url}))
    assert fetch(hub, "MY_TOKEN", reporter=notes) == DATA
    assert (hub.logins, storage.logins) == ([f"Bearer {TOKEN}"] * 3, [None])
    assert "$MY_TOKEN" in notes.text
    assert TOKEN not in notes.text


@pytest.mark.parametrize("token", [TOKEN, ""])
def test_netrc_serves_unless_there_is_a_token(serve, fetch, monkeypatch, tmp_path, token):
    monkeypatch.setenv("MY_TOKEN", token)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password pw\n")
    server = serve((302, {"Location": "/moved"}))
    fetch(server, "MY_TOKEN")
    login = f"Bearer {token}" if token else f"Basic {base64.b64encode(b'me:pw').decode()}"
    assert server.logins == [login] * 2


@pytest.mark.parametrize(
    ("value", "complaint"),
    [("", "is not set"), (TOKEN, "with the token in"), (f"{TOKEN}\nmore", "is not a token")],
)
def test_a_refusal_names_the_variable_but_not_its_value(
    serve, fetch, monkeypatch, value, complaint
):
    monkeypatch.setenv("MY_TOKEN", value)
    with pytest.raises(CkError, match=complaint) as raised:
        fetch(serve((401, {})), "MY_TOKEN")
    assert "$MY_TOKEN" in str(raised.value)
    assert TOKEN not in str(raised.value)


def test_an_install_sends_each_mirror_its_own_token_and_keeps_none(cli, serve):
    first, second, third = serve((403, {})), serve((404, {})), serve()
    mirrors = [{"url": second.url}, {"url": third.url, "token_variable": "B"}]
    source = {"url": first.url, "sha256": SHA256, "token_variable": "A", "mirrors": mirrors}
    cli.add("package:p", {"source": source})
    tokens = {"A": f"{TOKEN}-a", "B": f"{TOKEN}-b"}
    runs = [cli.ok("install", "package:p", *more, env=tokens) for more in (["--dry-run"], [])]
    logins = first.logins + second.logins + third.logins
    assert logins == [f"Bearer {TOKEN}-a", None, f"Bearer {TOKEN}-b"]
    assert not any(TOKEN in run.stdout + run.stderr for run in runs)
    assert not any(TOKEN.encode() in content for content in snapshot(cli.home).values())
    cli.ok("install", "package:p", env={"A": "another"})
    assert len(list((cli.tools / "packages").glob("p-*/data.bin"))) == 1

"""The real ssh and adb clients, as users have set them up."""

import subprocess
from pathlib import Path

import pytest

from ck_platform import adb
from devices import SERIAL, Network, start_adbd, start_sshd
from support import missing, script


@pytest.fixture
def network(cli, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net")) as network:
        cli.env |= network.env
        run_time = {"argv": ["sh", "$#src_path#$main.sh"]}
        files = {"main.sh": "echo out; echo err >&2; echo made > file"}
        cli.add("program:p", {"run_cmds": {"default": {"run_time": run_time}}}, files)
        yield network


def assert_runs_over_ssh(cli, network, options):
    cli.ok("add", "machine:far", *options, f"--folder={network.folder}/far")
    folder = Path(cli.json("run", "program:p", "--target=far")["path"])
    outputs = [(folder / name).read_text() for name in ("stdout.txt", "stderr.txt", "file")]
    assert outputs == ["out\n", "err\n", "made\n"]


@pytest.mark.parametrize(
    "settings",
    [
        "RemoteCommand echo attached\nRequestTTY force",
        "StdinNull yes",
        "SessionType none\nForkAfterAuthentication yes",
        "ForkAfterAuthentication yes",
        # These ask for a port that is taken, by sshd.
        "LocalForward 127.0.0.1:{port} 127.0.0.1:{port}\nExitOnForwardFailure yes",
        "DynamicForward 127.0.0.1:{port}\nExitOnForwardFailure yes",
        "PermitLocalCommand yes\nLocalCommand echo hello >&2; touch {folder}/hello",
        "ControlMaster yes\nControlPath {folder}/socket",
        "IgnoreUnknown UseKeychain\nUseKeychain yes\nStdinNull yes",
    ],
    ids=lambda settings: "-".join(line.split()[0] for line in settings.splitlines()),
)
def test_ssh_settings_for_logging_in_do_not_disturb_a_run(cli, network, settings):
    _, options = start_sshd(network)
    with (network.folder / "ssh config").open("a") as config:
        config.write(settings.format(port=options[0].rpartition(":")[2], folder=network.folder))
    assert_runs_over_ssh(cli, network, options)
    assert not (network.folder / "hello").exists()


def test_an_old_ssh_is_given_only_the_options_that_it_knows(cli, network):
    _, options = start_sshd(network)
    with (network.folder / "ssh config").open("a") as config:
        config.write("RemoteCommand echo attached")
    ssh = network.folder / "bin/ssh"
    real = ssh.rename(ssh.with_name("real-ssh"))
    newer = "*-oStdinNull*|*-oSessionType*|*-oForkAfter*"  # these came with OpenSSH 8.7
    script(ssh, f'case "$*" in {newer}) exit 255;; esac; exec {real} "$@"')
    assert_runs_over_ssh(cli, network, options)


@pytest.mark.parametrize(
    "variables", [{}, {"ANDROID_ADB_SERVER_PORT": "5099"}, {"ADB_SERVER_SOCKET": "tcp:5099"}]
)
def test_an_unknown_target_starts_no_adb_server(cli, network, variables):
    if not network.enter:
        missing("an adb server may start only in a network namespace")
    client = network.client("adb")
    variables = {**variables, "ADB_MDNS": "0", "TMPDIR": str(network.folder)}
    try:
        for words in (["run", "program:p", "--target=typo"], ["show", "machine:typo"]):
            assert cli.fails(*words, env=variables).returncode == 16
        cli.fails("run", "program:p", "--target=typo", "--dry-run", env=variables)
        sockets = subprocess.check_output([*network.enter, "cat", "/proc/net/tcp"], text=True)
        assert sockets.splitlines()[1:] == []
    finally:
        subprocess.run([client, "kill-server"], env=cli.env | variables, capture_output=True)


def test_a_serial_that_a_running_server_has_is_a_target(cli, network):
    start_adbd(network)
    assert cli.json("run", "program:p", f"--target={SERIAL}", "--dry-run")["machine"] == SERIAL


def test_a_phone_on_usb_is_worth_starting_a_server_for(tmp_path, monkeypatch):
    script(tmp_path / "bin/adb", "echo '* cannot start server on remote host' >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "1-2").mkdir()
    (tmp_path / "1-2/serial").write_text("R58M12ABCDE\n")
    monkeypatch.setattr(adb, "_USB_DEVICES", tmp_path)
    assert [adb.may_be_attached(name) for name in ("R58M12ABCDE", "R58")] == [True, False]

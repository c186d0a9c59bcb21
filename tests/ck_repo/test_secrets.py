import json
import zipfile

import pytest

from ck_repo.secrets.rules import Rules, is_secret_name
from subjects import META as PROGRAM
from subjects import add_program
from support import git

VALUE = "hunter2-hunter2"
META, RECORDING = "dataset/tiny/.cm/meta.json", "dataset/tiny/results/1.jsonl"


def recording(value):
    """Cut down from one of format 1."""
    command = f"ck benchmark program:p --env.API_TOKEN={value} --env.MAX_TOKENS=100000"
    point = {"point": "4c", "params": {"env.API_TOKEN": value, "db_password": value}}
    lines = [{"format": 1, "command": command}, point, {"point": "4c", "sample": {"pass": 123456}}]
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def write(team, path, text):
    (team / path).parent.mkdir(parents=True, exist_ok=True)
    (team / path).write_text(text)


def heads(remotes, team):
    return [git(folder, "rev-parse", "HEAD") for folder in (team, remotes.folder / "team")]


def test_names_of_secrets_are_told_from_harmless_ones():
    secret = """API_TOKEN dbPassword PGPASSWORD AWS_SECRET_ACCESS_KEY MYSQL_PWD env.HF_TOKEN KEY
        DB_PASS OPENAI_API_KEY SECRET_KEY_BASE VAULT_SECRET_ID GITHUB_PAT TOKEN_2 MAP_API_KEY"""
    harmless = """MAX_TOKENS TOKENIZERS_PARALLELISM KEY_SIZE SORT_KEY NUM_PASS PWD OLDPWD env.PWD
        cmd_key SSH_AUTH_SOCK PAD_TOKEN_ID time_per_token MAX_TOKEN_LEN TOKEN_FILE PATH"""
    assert list(filter(is_secret_name, (secret + " " + harmless).split())) == secret.split()


@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        ("dataset/tiny/.env", f"A={VALUE}", "by its name"),
        ("get.sh", f"curl https://me:{VALUE}@example.org/x", "credentials in a URL"),
        ("get.sh", f"curl 'https://example.org/x?a=1&access_token={VALUE}'", "access_token"),
        (META, json.dumps({"run_vars": {"API_TOKEN": VALUE}}), "API_TOKEN"),
        (META, json.dumps({"params": {"password": {"default": VALUE}}}), "password"),
        ("workflow/w/workflow.yaml", f"steps: [run program:p --env.DB_PASS={VALUE}]", "DB_PASS"),
        ("dataset/tiny/config.yaml", f"API_TOKEN: {VALUE}\n", "API_TOKEN"),
        (RECORDING, json.dumps({"diff": f"+API_TOKEN: {VALUE}\n"}), "API_TOKEN"),
        (RECORDING, json.dumps({"env.H": f"Authorization: Bearer {VALUE}"}), "Authorization"),
        (RECORDING, recording(VALUE), "db_password, env.API_TOKEN"),
        (RECORDING, json.dumps({"diff": f"+++ b/p/.env\n+A={VALUE}"}), "a diff of p/.env"),
    ],
)
def test_push_names_a_secret_and_stops_unless_it_is_allowed(cli, remotes, team, path, text, named):
    write(team, path, text)
    before = heads(remotes, team)
    done = cli.fails("push", "repo:team")
    assert f"{path}: " in done.stderr and named in done.stderr
    assert VALUE not in done.stdout + done.stderr
    assert heads(remotes, team) == before and not git(team, "diff", "--cached")
    assert cli.json("push", "repo:team", f"--allow_secrets={path}")["pushed"]


def test_a_secret_in_an_unpushed_commit_is_found_after_its_removal(cli, remotes, team):
    write(team, ".env", VALUE)
    git(team, "add", ".env")
    git(team, "commit", "-m", "Add")
    git(team, "rm", ".env")
    git(team, "commit", "-m", "Remove")
    for words in ([], [f"--url={remotes.empty('mirror')}"]):
        assert ".env, in an unpushed commit" in cli.fails("push", "repo:team", *words).stderr
    assert "not among" in cli.fails("push", "repo:team", "--allow_secrets=env").stderr
    cli.ok("push", "repo:team", "--allow_secrets=.env")


def test_only_new_and_real_secrets_stop_a_push(cli, remotes, team):
    remotes.commit("team", {META: json.dumps({"API_TOKEN": VALUE}), "theirs.env": "A=1"})
    git(team, "commit", "--allow-empty", "-m", "Diverge")
    write(team, RECORDING, recording("<secret>"))
    write(team, ".gitignore", ".env\n")
    write(team, ".env", VALUE)
    write(team, "urls", "ssh://git@h/x http://h:80/a@b https://me:$PASS@h https://me:<secret>@h")
    cli.ok("push", "repo:team")
    cli.ok("update", "dataset:tiny", "--dict.key=rows", "--dict.TOKEN=$#token#$")
    cli.ok("push", "repo:team")
    cli.ok("update", "dataset:tiny", "--dict.API_TOKEN=another-one")
    assert "API_TOKEN" in cli.fails("push", "repo:team").stderr


def test_zip_holds_no_secret_unless_it_is_allowed(cli, team, tmp_path):
    write(team, ".env", VALUE)
    write(team, RECORDING, recording(VALUE))
    words = ("zip", "repo:team", f"--file={tmp_path}/a.zip")
    assert "API_TOKEN" in cli.fails(*words).stderr and not (tmp_path / "a.zip").exists()
    assert "leaving out .env" in cli.ok(*words, f"--allow_secrets={RECORDING}").stderr
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert {".env", RECORDING} & set(archive.namelist()) == {RECORDING}


@pytest.mark.parametrize(
    "text",
    [
        "+  API_TOKEN: {}  # ours\n+next: 1",
        "password = {}\r\n",
        "curl -H 'Authorization: Basic {}' x",
        "X-Api-Key: {}",
        "Cookie: {}; theme=dark",
        "Bearer {}",
        "run --token {} --fast",
        '{{"apiKey": "{}"}}',
        '#define API_TOKEN "{}"',
    ],
)
def test_secret_is_found_in_each_way_of_writing_it(text):
    assert {found.value for found in Rules().find(text.format(VALUE))} == {VALUE}


def test_code_and_prose_hold_no_secret():
    text = """def f(token: Tensor, password: Optional[str]):
        token = tokens.pop()
        secret = derived_value
        sorted(rows, key=itemgetter) # the password should be long
        --token --verbose TOKEN=/run/secrets/token USE_AUTH=always"""
    assert list(Rules().find(text)) == []


def test_what_a_benchmark_records_can_be_pushed_and_holds_no_secret(cli, remotes, team):
    enum = {"enum": ["forward", "backward"], "default": "forward"}
    params = PROGRAM["params"] | {"pass": enum, "auth": enum}
    folder = add_program(cli, "team:program:p", meta={"params": params})
    (folder / "config.yaml").write_text(f"API_TOKEN: {VALUE}a\n")
    words = [f"--env.HEADER=Authorization: Bearer {VALUE}b", "--sweep.pass=forward,backward"]
    cli.ok("benchmark", "program:p", *words, "--repetitions=1", "--record_uoa=team::e")
    (folder / "config.yaml").unlink()
    cli.ok("push", "repo:team")
    sent = git(remotes.folder / "team", "log", "-p")
    assert VALUE not in sent and "API_TOKEN: <secret>" in sent and '"pass":"backward"' in sent

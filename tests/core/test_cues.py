import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardwon.core.commands import invocations
from hardwon.core.cues import Cues, Errors, error_lines

NOT_FOUND = '`npm test` failed with "npm: not found". `pnpm test` worked instead.'


def names_of(line):
    return [name for command in invocations(line) for name in command]


@pytest.mark.parametrize(
    ("lesson", "command"),
    [
        (NOT_FOUND, "cd web && CI=1 npm test -- --watch 2>&1 | tail -5"),
        (NOT_FOUND, "npm run test"),
        ("Run pytest with -x.", ".venv/bin/python -m pytest tests"),
        ("Pytest needs the database.", "timeout 60 uv run --with x pytest"),
        ("Run the tests with `uv run pytest -q`.", "bash -lc 'pytest tests/a.py'"),
        ("Use pnpm instead of npm.", "npm install"),
        ("Use `just`, not `make`.", "make -C docs html"),
        ("Never git push to main.", "git add . ; git -C .. push origin"),
        ("Run make lint first.", "if make lint; then echo fine; fi"),
        ("`sed -i` needs a suffix on macOS.", "sed -i s/a/b/ x"),
        ("`bin/test` needs a module.", "bin/test core"),
        ("Never use `sudo`.", "sudo apt install jq"),
        ("Run `python manage.py migrate` from app/.", "python3 manage.py migrate"),
        ("Ask before you run ./deploy.sh.", "echo $(./deploy.sh prod)"),
        ("Start it so:\n```sh\n$ docker compose up -d\n```", "docker \\\n compose up"),
        ("Use `python3`, not `python`.", "python -c 'print(1)'"),
        ("Never use `python -c`.", "python -c 'print(1)'"),
        ('Run "tox" first.', "tox -e py"),
        ("`manage.py` needs the database.", "python3 -u manage.py check"),
        ("Run pytest with -x.", "python -W error -X dev -m pytest"),
        ("Run pytest with -x.", "bash -l -c 'cd web && pytest -q'"),
        ("Run pytest with -x.", "bash -euo pipefail -c 'pytest -q'"),
        ("Run pytest with -x.", "command pytest"),
        ("Run pytest with -x.", "timeout -s KILL 60 pytest"),
        ("Run pytest with -x.", "timeout --signal KILL -k 5s 1m pytest"),
        ("Run pytest with -x.", "time -p stdbuf -o L nice -n 5 pytest"),
        ("Run pytest with -x.", "sudo -g staff -u shop env --unset CI A=1 pytest"),
        ("Run pytest with -x.", "ls | xargs -n 1 -I {} pytest {}"),
        ("Run pytest with -x.", "uv run --env-file .env pytest"),
        ("Never run `rm -rf`.", "rm -fr build"),
        ("Never run `rm -rf`.", "rm -v -f build -R"),
        ("Never run `rm -rf`.", "command rm --force --recursive build"),
        ("Never run `rm -fr build`.", "rm -rfv build"),
        ("`sed -i` needs a suffix on macOS.", "sed -Ei s/a/b/ x"),
        ("Run pytest with -x.", "docker compose run --rm -e CI=1 -w /app web pytest"),
        ("Run pytest with -x.", "docker exec -e CI=1 web pytest"),
        ("Run pytest with -x.", "docker compose exec -T web pytest"),
        ("Run pytest with -x.", "docker exec -it shop-web-1 python -m pytest"),
        ("Ask before you run ./deploy.sh.", "sh -e deploy.sh"),
        ("`make client` needs Java.", "make -j 4 client"),
        ("`make client` needs Java.", "make V=1 clean client"),
        ("Use `cargo +nightly fmt`.", "cargo fmt"),
        ('The user corrected the agent after `ls`: "No, do not use npm here."', "npm ci"),
        ("テストはpytestで実行する。", "pytest"),
    ],
)
def test_a_lesson_is_about_the_commands_that_it_names(lesson, command):
    assert Cues(lesson).command_among(names_of(command))


@pytest.mark.parametrize(
    ("lesson", "command"),
    [
        (NOT_FOUND, "npm install"),
        ("Never git push to main.", "git status"),
        ("Never run `git push --force`.", "git commit -m 'git push later; git push'"),
        ("Run pytest with -x.", "grep pytest setup.cfg # pytest"),
        ("Run pytest with -x.", "cat > notes <<'EOF'\npytest\nEOF"),
        ("Run pytest with -x.", "command -v pytest"),
        ("Never run `rm -rf`.", "rm -r build; rm -f a.txt; cp -rf a b"),
        ("`find -name` needs quotes.", "find -mtime 1 -newer a"),
        ("Markers are listed in pytest.ini.", "pytest"),
        ("Make sure to find the head of the list.", "find . | head && make"),
        ("Python files have four spaces.", "python -V"),
        ("`sed -i` needs a suffix on macOS.", "sed -n 1p x"),
        ("Run `cd web && npm test | tail -5`.", "cd web && ls | tail -5"),
        ("Run `python manage.py migrate` from app/.", "python other.py"),
        ('`python -c " …` failed with "No module named numpy".', "python -c 'print(1)' && python app.py"),
        ("`curl -s x | python3 - <<'PY' …` failed.", "python3 - <<EOF\nprint(1)\nEOF"),
        ("Git: Never run `git push --force`.", "git status"),
        ("Use `cargo +nightly fmt`.", "cargo +nightly build"),
        ("Run `make -j 4 lint` first.", "make -j 4 test"),
        ("Run `make V=1 lint` first.", "make V=1 test -C lint"),
        ('The "find" button is blue.', "find . -name x"),
    ],
)
def test_a_lesson_is_not_about_a_command_that_only_shares_a_word(lesson, command):
    assert Cues(lesson).command_among(names_of(command)) is None


@pytest.mark.parametrize(
    ("lesson", "output", "is_named"),
    [
        (NOT_FOUND, "sh: 1: npm: not found", True),
        (NOT_FOUND, "sh: 1: yarn: not found", False),
        (
            "After \"No module named 'yaml'\", run uv sync.",
            "E  ModuleNotFoundError: No module named 'yaml'",
            True,
        ),
        (
            "On `ModuleNotFoundError: No module named 'a'`, sync.",
            "ModuleNotFoundError: No module named 'b'",
            False,
        ),
        (
            "A ModuleNotFoundError means that the venv is off.",
            "ModuleNotFoundError: No module named 'b'",
            True,
        ),
        ("On `EADDRINUSE`, stop the old server.", "Error: listen \x1b[31mEADDRINUSE\x1b[0m :::3000", True),
        (
            '"cannot open /tmp/a1/db.lock (pid 12)" is harmless.',
            "cannot open /tmp/b2/db.lock (pid 907)",
            True,
        ),
        ('On "relation <name> does not exist", migrate.', 'ERROR: relation "users" does not exist', True),
        ("If you see connection refused, start the database.", "psql: Connection refused", True),
        ("Log each error in the audit table.", "error in line 3", False),
        ("The file src/app/models.py is generated.", "error: src/app/models.py has a cycle", False),
        ('"exit code 137" means that memory ran out.', "Failed with exit code 1", False),
        ('"exit code 137" means that memory ran out.', "Failed with exit code 137", True),
        ('On "Error 404", check the slug.', "error: the branch is behind", False),
        ('Never use "git add ." here.', 'no changes added to commit (use "git add")', False),
        ("`edit 287:295 …` failed.", "The edit does not break anything", False),
        ("Set `ENVIRONMENT` first.", "ENVIRONMENT=test", False),
        ("Tests run in the default time zone.", "Using the default time zone", False),
        ("On `ERESOLVE`, use pnpm.", "npm ERR! code ERESOLVE", True),
        ("Hash with SHA256.", "error: the SHA256 of a.whl differs", False),
    ],
)
def test_a_lesson_is_about_the_errors_that_it_names(lesson, output, is_named):
    assert Cues(lesson).names(Errors(error_lines(f"a\nb\n{output}\nc\nd"))) == is_named
    assert Cues(lesson).names(Errors(error_lines(output))) == is_named


def test_a_lesson_is_about_what_taught_it_whatever_its_words():
    cues = Cues("Activate the environment first.", ["`tox -e py`", '"bad "key" given"', "Why is ruff slow?"])
    assert [cues.command_among([name]) for name in ("tox", "ruff")] == ["tox", None]
    assert cues.names(Errors(error_lines('x: bad "key" given')))


def test_what_taught_a_lesson_is_either_its_command_or_its_error():
    cues = Cues("Ask first.", ["`docker compose up`", '"pytest is not installed"'])
    assert cues.command_among(["pytest"]) is None
    assert not cues.names(Errors(["Next, run docker compose up"]))


@given(
    st.lists(st.sampled_from([*"'\"`\\\n;|&<>()#= ", "<<a", "sh -c ", "uv run ", "sudo ", "git", "-C", "é"]))
)
def test_any_command_line_can_be_read(pieces):
    line = "".join(pieces)
    assert all(names_of(line))
    assert Cues(line).command_among(names_of(line)) in (None, *names_of(line))

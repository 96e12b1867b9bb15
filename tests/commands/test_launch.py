import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.world import GTX_1650, NO_GPU

AWKWARD = "a b'c\"d$e`f\\g;h*\ni é"
SHOW = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


@pytest.fixture
def installed(world):
    world.project()
    return world.ok("install").json["install"]


def test_env_selects_and_feeds_nothing_back(world, installed):
    variables = world.ok("env").json["env"]
    assert variables == {"XLA_TARGET": "cuda111", "XLA_EXTENSION_DIR": installed["root"]}
    world.setenv(**variables)
    assert world.ok("env").json["env"] == variables
    world.ok("audit")


def test_env_prints_nothing_for_a_build_that_is_not_installed(world, installed):
    ran = world.text("env", "--target", "cpu")
    assert (ran.status, ran.out) == (1, "")
    assert "not-installed" in ran.err


def test_outside_a_project_an_installed_version_beats_a_guess(world):
    world.publish("cuda111", "0.3.0")
    world.ok("install", "--xla-version", "0.3.0")
    assert world.ok("env").json["build"]["version"] == "0.3.0"


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("sh", 'eval "$("$@" env)"'),
        pytest.param("zsh", 'eval "$("$@" env)"', marks=pytest.mark.tools("zsh")),
        pytest.param("fish", "$argv env --format fish | source", marks=pytest.mark.tools("fish")),
    ],
)
def test_any_path_survives_a_shell(world, shell, script):
    world.setenv(XLAPROV_CACHE_DIR=world.root / AWKWARD, PYTHON=sys.executable, SHOW=SHOW[2])
    world.project()
    root = world.ok("install").json["install"]["root"]
    words = [shell, "-c", f'{script}; "$PYTHON" -c "$SHOW"', *["-"] * (shell != "fish")]
    shown = subprocess.run([*words, *world.command()], capture_output=True, check=True)
    assert json.loads(shown.stdout)["XLA_EXTENSION_DIR"] == root


def test_dotenv_and_githubs_file_quote_a_line_break(world):
    world.setenv(XLAPROV_CACHE_DIR=world.root / 'a\n"b')
    world.project()
    root = world.ok("install").json["install"]["root"]
    escaped = root.replace("\n", "\\n").replace('"', '\\"')
    assert world.text("env", "--format", "dotenv").out.splitlines() == [
        "XLA_TARGET=cuda111",
        f'XLA_EXTENSION_DIR="{escaped}"',
    ]
    expected = f"XLA_TARGET=cuda111\nXLA_EXTENSION_DIR<<XLAPROV_END\n{root}\nXLAPROV_END\n"
    assert world.text("env", "--format", "github").out == expected


def test_run_becomes_the_command(world, installed):
    script = "echo $$ $XLA_TARGET $1; exit 7"
    with subprocess.Popen(
        world.command("run", "--", "sh", "-c", script, "-", "--json"),
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        assert child.stdout.read() == f"{child.pid} cuda111 --json\n"
    assert child.returncode == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_signals_reach_the_command(world, installed, number):
    command = world.command("run", "--", "sh", "-c", "echo up; exec sleep 60")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        os.kill(child.pid, number)
    assert child.returncode == -number


def test_a_command_that_cannot_start(world, installed):
    assert world.process("run", "--", "no-such-program").status == 127
    assert world.process("run", "--", "./mix.exs").status == 126
    assert world.process("run").status == 2


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ({**GTX_1650, "driver": "none"}, "driver-not-ready"),
        ({**GTX_1650, "cudnn": "none"}, "cuda-library-missing"),
        ({**GTX_1650, "cuda": "12.2"}, "cuda-mismatch"),
        ({**GTX_1650, "gpus": []}, "driver-not-ready"),
    ],
)
def test_run_refuses_a_host_that_lacks_something(world, installed, host, code):
    world.on(host)
    ran = world.process("run", "--json", "--", "touch", "started")
    assert (ran.status, ran.codes()) == (1, [code])
    assert not os.path.exists("started")
    assert world.process("run", "--force", "--", "true").status == 0


def test_an_unknown_fact_only_warns(world, installed):
    ran = world.process("run", "--host", "none", "--", "true")
    assert ran.status == 0
    assert "not-checked" in ran.err


def test_run_refuses_a_tree_that_lost_a_file(world):
    project = world.project().compile("cuda111")
    world.ok("install")
    (project.tree / "include/xla/shape.h").unlink()
    assert world.process("run", "--json", "--", "true").codes() == ["tree-modified"]


def test_a_cpu_release_does_not_start_beside_a_gpu(world):
    release = world.project().compile("cpu", "prod").release().rename(world.root / "app")
    run = ("run", "--json", "--project", release)
    assert world.process(*run, "--", "true").codes() == ["cpu-build-installed"]
    assert world.process(*run, "--target", "cpu", "--", "true").status == 0
    world.on(NO_GPU)
    assert world.process(*run, "--", "true").status == 0
    assert world.process(*run, "--target", "cuda111", "--", "true").status == 1


def test_only_a_gpu_target_or_a_named_one_is_recorded(world):
    project = world.project()
    record = project.folder / ".xlaprov"
    world.on(NO_GPU)
    world.ok("install")
    assert not record.exists()
    world.ok("install", "--target", "cpu")
    assert (record / "target").read_text() == "cpu\n"
    assert (record / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("words", [(), ("--target", "cuda111"), ("--artifact", "pjrt")])
def test_with_nothing_installed(world, words):
    world.on(GTX_1650, cuda="11.8", cudnn="8.9")
    ran = world("env", *words)
    assert (ran.status, ran.codes()) == (1, ["not-installed"])


def test_closed_streams_do_not_stop_the_command(world, installed):
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "-"]
    assert world.process("run", "--", "sh", "-c", "exit 7", prefix=closing).status == 7

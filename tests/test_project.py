"""The project's own rules: its layers, and docs that keep up with the code."""

import ast
import re

import pytest

from tests.support import real
from tests.support.world import CHECKOUT
from xlaprov.cli.table import COMMANDS
from xlaprov.consumers.mix import GUARD
from xlaprov.model.findings import Code

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def page(name):
    return (CHECKOUT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_imports_point_down_the_list_of_packages():
    order = re.findall(
        r"^\| `(\w+)` \|", page("architecture.md").partition("## Tests")[0], re.MULTILINE
    )
    for path in (CHECKOUT / "xlaprov").glob("*/**/*.py"):
        package = path.relative_to(CHECKOUT / "xlaprov").parts[0]
        nodes = ast.walk(ast.parse(path.read_text()))
        modules = (node.module or "" for node in nodes if isinstance(node, ast.ImportFrom))
        used = {name.split(".")[1] for name in modules if name.startswith("xlaprov.")}
        assert not used & {*order[: order.index(package)]}, path


def test_every_finding_code_and_option_is_documented():
    assert set(re.findall(r"^\| `([\w-]+)` \|", page("findings.md"), re.MULTILINE)) == {
        code.value for code in Code
    }
    manual = "".join(path.read_text() for path in PAGES)
    flags = {option.flag for command in COMMANDS for option in command.options}
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\(([\w/]+\.md)(?:#([\w-]+))?\)", path.read_text()):
        headings = re.findall(r"^#+ (.*)", (path.parent / name).read_text(), re.MULTILINE)
        anchors = {re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings}
        assert anchor in {"", *anchors}, f"{name}#{anchor}"


def test_the_guard_in_the_manual_is_the_one_that_audit_gives():
    assert blocks("exla.md", "elixir")[0].strip() == GUARD


def test_the_sample_lock_and_manifest_are_valid(world):
    for name, text in zip(
        ("xlaprov.lock", "builds.toml"), blocks("formats.md", "toml"), strict=True
    ):
        (world.home / name).write_text(text)
    assert world.ok("resolve", "--locked", "--host", "none").json["build"]["target"] == "cuda12"
    world.ok("manifest", "check", "builds.toml")


@pytest.mark.real
def test_the_api_example_installs_the_real_cpu_plugin_and_computes(world, capfd):
    (world.mirror / "wheels").symlink_to(real.wheel(real.CPU_PLUGIN).parent)
    exec(blocks("api.md", "python")[0])
    assert capfd.readouterr().out.endswith("xla_cpu_pjrt.so computed\ncpu\n")

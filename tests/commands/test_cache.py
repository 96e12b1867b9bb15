import os
import time
from pathlib import Path

import pytest

from tests.support.server import serve
from tests.support.world import snapshot


@pytest.fixture
def entries(world):
    world.project()
    for target in ("cpu", "cuda111"):
        world.ok("install", "--target", target)
    return {each["name"].rpartition("-")[2][:-7]: each for each in listed(world)}


def listed(world):
    return world.ok("cache", "list").json["cache"]["entries"]


def age(entry, days):
    then = time.time() - days * 86_400
    os.utime(Path(entry["path"], "stamps"), (then, then))


def test_dir(world):
    assert world.text("cache", "dir").out == f"{world.store}\n"
    assert world.text("cache", "dir", "--cache-dir", "x").out == f"{world.home}/x\n"


def test_prune_drops_the_unused_and_keeps_the_locked(world, entries):
    world.ok("lock", "--target", "cuda111")
    for entry in entries.values():
        age(entry, 45)
    before = snapshot(world.store)
    assert len(world.ok("cache", "prune", "--dry-run").json["cache"]["removed"]) == 1
    assert world.ok("cache", "prune", "--older-than", "60").json["cache"]["removed"] == []
    assert snapshot(world.store) == before
    world.ok("cache", "prune")
    assert [each["sha256"] for each in listed(world)] == [entries["cuda111"]["sha256"]]
    world.ok("cache", "prune", "--all")
    assert listed(world) == []


def test_prune_deletes_what_a_repair_set_aside(world):
    project = world.project().compile("cpu")
    world.ok("install", "--repair")
    assert list(project.folder.glob(".xlaprov/aside/*"))
    world.ok("cache", "prune")
    assert not list(project.folder.glob(".xlaprov/aside/*"))
    assert (project.folder / ".xlaprov/target").exists()


def test_remove_takes_a_digest_or_a_name_and_never_a_variable(world, entries):
    world.setenv(XLA_TARGET="cpu", XLAPROV_ALL=1)
    assert world("cache", "remove").status == 2
    assert world("cache", "remove", "cuda12", "cpu").codes() == ["not-installed"]
    world.ok("cache", "remove", entries["cpu"]["sha256"][:8].upper())
    assert len(listed(world)) == 1
    world.ok("cache", "remove", "v0.4.4")
    assert listed(world) == []


def test_prune_does_no_harm_to_an_install_in_progress(world):
    world.publish("cuda111", payload=os.urandom(100_000))
    pruned = []

    def prune_before_replying(reply):
        pruned.append(world.process("cache", "prune", "--all").status)

    with serve(world.mirror) as server:
        server.always = prune_before_replying
        assert world.process("install", "--mirror", server.url).status == 0
    assert set(pruned) == {0}
    world.ok("audit")

"""`python -m benchmarks` prints the tables of docs/performance.md. Linux only."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks import commands, inputs
from benchmarks.timing import Figure, cold, warm
from tests.support.archives import real_shape_archive
from tests.support.nginx import nginx
from xlaprov.store.verify import hash_file

# nginx lets a request run ahead of its rate by one chunk, so a large chunk would flatter ranges.
_THROTTLED = "limit_rate 25m; sendfile_max_chunk 256k;"
_MEMORY_TARGET = 150


class Bench(NamedTuple):
    work: Path
    runs: int

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def mirror_of(self, archive: Path) -> Path:
        folder = self.folder()
        (folder / commands.PATH_ON_MIRROR).parent.mkdir()
        (folder / commands.PATH_ON_MIRROR).symlink_to(archive)
        return folder


def row(case: str, ours: Figure, rival: str, theirs: Figure | None, target: float = 0) -> str:
    if theirs is None:
        return f"| {case} | {ours} | {rival} | not installed | | |"
    ratio = ours.seconds / theirs.seconds
    verdict = f"at most {target:g}: {'met' if ratio <= target else 'missed'}" if target else ""
    return f"| {case} | {ours} | {rival} | {theirs} | {ratio:.2f} | {verdict} |"


def memory_row(case: str, ours: Figure) -> str:
    verdict = "met" if ours.megabytes < _MEMORY_TARGET else "missed"
    return f"| {case} | {ours.megabytes:.0f} MB | | | | under {_MEMORY_TARGET} MB: {verdict} |"


def cold_rows(bench: Bench, url: str, sha256: str) -> Iterator[str]:
    rivals = {"xlaprov": commands.install(url, sha256), "shell": commands.shell(url, sha256)}
    if shutil.which("erl"):
        rivals["erl_tar"] = commands.erl_tar(url)
    if find_spec("pooch"):
        rivals["pooch"] = commands.pooch(url, sha256)
    got = cold(rivals, bench.work, bench.runs)
    yield row("Cold install", got["xlaprov"], "shell pipeline", got["shell"], 0.6)
    yield row("Cold install", got["xlaprov"], "curl and erl_tar", got.get("erl_tar"))
    yield row("Cold install", got["xlaprov"], "pooch", got.get("pooch"))
    yield memory_row("Peak memory, cold install", got["xlaprov"])


def throttled_rows(bench: Bench, url: str, sha256: str) -> Iterator[str]:
    mirror = bench.mirror_of(real_shape_archive())
    with (
        nginx(mirror, bench.work, directives=_THROTTLED) as slow,
        nginx(mirror, bench.work, directives=f"{_THROTTLED} max_ranges 0;") as whole,
    ):
        rivals = {
            "ranges": commands.install(slow.url, sha256),
            "shell": commands.shell(slow.url, sha256),
            "no ranges": commands.install(whole.url, sha256),
            "curl": commands.curl(whole.url),
        }
        got = cold(rivals, bench.work, bench.runs)
    yield row("Cold, 25 MB/s a connection", got["ranges"], "shell pipeline", got["shell"], 0.4)
    yield row("The same, server without ranges", got["no ranges"], "curl alone", got["curl"], 1.15)


def warm_rows(bench: Bench, url: str, sha256: str) -> Iterator[str]:
    home = bench.folder()
    quick = {"hit": commands.install(url, sha256), "run": commands.run(sha256)}
    quick["python"] = commands.PYTHON
    got = warm({name: (command, home) for name, command in quick.items()}, 6 * bench.runs)
    slow = {"audit": (commands.audit(), home), "sha256sum": (commands.sha256sum(), home)}
    if find_spec("pooch"):
        slow["pooch"] = (commands.pooch(url, sha256), bench.folder())
    got |= warm(slow, bench.runs)
    yield row("Cache hit, verified", got["hit"], "`python -c pass`", got["python"], 15)
    yield row("Cache hit, verified", got["hit"], "pooch", got.get("pooch"))
    yield row("`run -- true`", got["run"], "`python -c pass`", got["python"])
    yield row("Full audit", got["audit"], "`sha256sum`", got["sha256sum"], 0.4)


def tenfold_rows(bench: Bench, url: str, sha256: str) -> Iterator[str]:
    with ProcessPoolExecutor(1) as apart:  # A child's peak memory starts from its parent's.
        archive = apart.submit(inputs.tenfold_archive).result()
    with nginx(bench.mirror_of(archive), bench.work) as large:
        installs = {
            "tenfold": commands.install(large.url, hash_file(archive)),
            "usual": commands.install(url, sha256),
        }
        got = cold(installs, bench.work, min(bench.runs, 3))
    case = f"Cold, ten times the files and bytes ({archive.stat().st_size / 1e6:,.0f} MB packed)"
    yield row(case, got["tenfold"], "the usual archive", got["usual"])
    yield memory_row("Peak memory, ten times the size", got["tenfold"])


def crowded_rows(bench: Bench, url: str, sha256: str) -> Iterator[str]:
    few, many, alone = bench.folder(), bench.folder(), bench.folder()
    inputs.add_small_entries(few / "store", range(10))
    inputs.add_small_entries(many / "store", range(100))
    got = warm({"10": (commands.audit(), few), "100": (commands.audit(), many)}, bench.runs)
    install = commands.install(url, sha256)
    got |= warm({"crowded": (install, many), "alone": (install, alone)}, 6 * bench.runs)
    yield row("Audit of 100 small entries", got["100"], "10 entries", got["10"])
    yield row("Cache hit among 100 entries", got["crowded"], "the only entry", got["alone"])


CASES = {
    "cold": cold_rows,
    "throttled": throttled_rows,
    "warm": warm_rows,
    "tenfold": tenfold_rows,
    "crowded": crowded_rows,
}


def machine(work: Path) -> str:
    model = re.search(r"model name\s*: (.*)", processor := Path("/proc/cpuinfo").read_text())
    sha = "with" if re.search(r"\b(sha_ni|sha2)\b", processor) else "without"
    disk = subprocess.check_output(["df", "--output=fstype", work], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()} "
        f"{sha} SHA instructions, {disk}, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=CASES, help="repeatable")
    parser.add_argument("--runs", type=int, default=5, help="of each slow command (default 5)")
    parser.add_argument("--work", type=Path, help="a folder on the disk to measure; needs 10 GB")
    options = parser.parse_args()
    path = f"{os.environ['PATH']}:/usr/sbin"
    needed = ("nginx", "curl", "tar", "sha256sum", commands.XLAPROV)
    if missing := [name for name in needed if not shutil.which(name, path=path)]:
        sys.exit(f"needs {', '.join(missing)}")

    archive = real_shape_archive()
    with tempfile.TemporaryDirectory(prefix="xlaprov-bench-", dir=options.work) as folder:
        bench = Bench(Path(folder).absolute(), options.runs)
        lines = [machine(bench.work), f"Medians of {bench.runs} runs, with the range.", ""]
        lines += ["| Case | xlaprov | Beside | Its time | Ratio | Target |", "|---" * 6 + "|"]
        with nginx(bench.mirror_of(archive), bench.work) as server:
            for case in options.only or CASES:
                lines += CASES[case](bench, server.url, hash_file(archive))
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()

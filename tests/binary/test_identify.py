import os
import struct

import pytest

from tests.support.binaries import elf, fatbin, macho, universal
from xlaprov.binary.identify import identify
from xlaprov.model.binary import Binary
from xlaprov.model.errors import LocalIOError, Refused
from xlaprov.model.version import Version


@pytest.fixture
def read(tmp_path):
    def identified(content, **options):
        path = tmp_path / "libxla_extension.so"
        path.write_bytes(content)
        return identify(path, **options)

    return identified


def test_the_words_that_every_build_holds_prove_nothing(read):
    assert read(elf()) == Binary("linux", "x86_64", "cpu")


@pytest.mark.parametrize("word", [b"\x08accuInit\x12", b"cuInitialize\0", b"chipInit\0"])
def test_a_driver_call_inside_another_word_proves_nothing(read, word):
    assert read(elf(payload=word)).accelerator == "cpu"


@pytest.mark.parametrize("major", [10, 11, 12, 13])
@pytest.mark.parametrize("ptx", [(), ["7.5"]])
def test_cuda_major(read, major, ptx):
    binary = read(elf(cuda=major, ptx=ptx))
    assert (binary.accelerator, binary.cuda) == ("cuda", major)


@pytest.mark.parametrize(
    ("options", "accelerator", "major", "evidence"),
    [
        ({"cubin": ["7.5"]}, "cuda", None, "has a .nv_fatbin section"),
        ({"needed": ["libcudart.so.11.0"]}, "cuda", 11, "links libcudart.so.11.0"),
        ({"needed": ["libcuda.so.1"]}, "cuda", None, "links libcuda.so.1"),
        ({"payload": b"cuInit\0"}, "cuda", None, "names the driver call cuInit"),
        ({"rocm": True}, "rocm", None, "has a .hip_fatbin section"),
        ({"needed": ["libamdhip64.so.7"]}, "rocm", None, "links libamdhip64.so.7"),
        ({"payload": b"hipInit\0"}, "rocm", None, "names the driver call hipInit"),
    ],
)
def test_any_one_sign_is_enough(read, options, accelerator, major, evidence):
    binary = read(elf(**options))
    assert (binary.accelerator, binary.cuda, binary.evidence) == (accelerator, major, (evidence,))


def test_a_soname_outranks_ptx_from_an_older_clang(read):
    assert read(elf(ptx=["12.0"], ptx_isa=(8, 5), needed=["libcudart.so.13"])).cuda == 13


def test_two_toolkit_folders_settle_nothing(read):
    assert read(elf(cuda=11, payload=b"/usr/local/cuda-12.1\0")).cuda is None


@pytest.mark.parametrize("shift", range(-7, 1))
def test_a_sign_that_straddles_two_reads(read, shift):
    marks = len(b"CUDA\0cuda\0CudaPlatform\0ROCmPlatform\0NVPTX\0")
    assert read(elf(payload=bytes(2**20 - marks + shift) + b"cuInit\0")).accelerator == "cuda"


def test_a_library_stripped_of_its_sections(read):
    stripped = bytearray(elf(cuda=11, needed=["libm.so.6"], pjrt=True))
    struct.pack_into("<Q", stripped, 40, 0)
    binary = read(stripped)
    assert (binary.cuda, binary.needed, binary.pjrt) == (11, ("libm.so.6",), True)


def test_gpu_code_is_listed_once_and_in_order(read):
    binary = read(elf(cuda=13, cubin=["12.0", "9.0a", "7.5", "10.0f", "7.5"], ptx=["12.0"]))
    assert binary.cubin == ("7.5", "9.0a", "10.0f", "12.0")
    assert (binary.ptx, str(binary.ptx_isa)) == (("12.0",), "9.0")


def test_containers_may_have_padding_between_them(read):
    whole = fatbin(["5.0", "6.0", "7.0"])
    padded = (fatbin(["5.0"]) + bytes(24) + fatbin(["8.0"])).ljust(len(whole), b"\0")
    assert read(elf(cubin=["5.0", "6.0", "7.0"]).replace(whole, padded)).cubin == ("5.0", "8.0")


def test_what_it_asks_of_the_system(read):
    binary = read(elf("aarch64", glibc="2.27", glibcxx="3.4.22", exec_stack=True, pjrt=True))
    assert (binary.arch, binary.libc, binary.exec_stack, binary.pjrt) == ("aarch64", "gnu", 1, 1)
    assert (str(binary.glibc), str(binary.glibcxx)) == ("2.27", "3.4.22")
    assert Binary.from_json(binary.to_json()) == binary


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"libc.so.6": ["GLIBC_2.9", "GLIBC_PRIVATE"], "libm.so.6": ["GLIBC_2.35"]}, "2.35"),
        ({"libc.so.6": ["GLIBC_2.17", "GLIBC_ABI_DT_RELR"]}, "2.36"),
    ],
)
def test_the_newest_glibc_version_counts(read, versions, expected):
    assert read(elf(version_needs=versions)).glibc == Version.parse(expected)


def test_musl(read):
    content = elf(needed=["libc.musl-x86_64.so.1"], version_needs={"libgcc_s.so.1": ["GLIBC_2.0"]})
    assert (read(content).libc, read(content).glibc) == ("musl", None)


def test_mach_o(read):
    binary = read(macho(macos="13.1", needed=["/usr/lib/libc++.1.dylib"], exports=["GetPjrtApi"]))
    assert binary == Binary(
        "darwin",
        "aarch64",
        "cpu",
        needed=("/usr/lib/libc++.1.dylib",),
        macos=Version.of(13, 1),
        pjrt=True,
    )


@pytest.mark.parametrize(("arch", "macos"), [("x86_64", "10.14"), ("aarch64", "11.0")])
def test_a_universal_file_gives_the_slice_asked_for(read, arch, macos):
    both = universal(macho("x86_64", macos="10.14"), macho("aarch64", macos="11.0"))
    assert (read(both, arch=arch).arch, str(read(both, arch=arch).macos)) == (arch, macos)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html>", "an HTML or XML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"plain words", "it starts with b'plain words'"),
        (b"\xca\xfe\xba\xbe\0\0\0\x34", "no valid list of architectures"),
        (elf()[:16] + b"\x01" + elf()[17:], "an object file"),
        (elf()[:16] + b"\x02" + elf()[17:], "it is a program"),
        (elf(payload=bytes(9000))[:5000], "cut short"),
        (elf()[:-1], "cut short"),
        (macho(payload=bytes(100))[:-1], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused(read, content, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        read(content)
    assert refusal.value.findings[0].code == "archive-corrupt"


def test_a_pipe_or_a_folder_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path):
        with pytest.raises(Refused, match="not a regular file"):
            identify(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(LocalIOError, match=r"gone\.so"):
        identify(tmp_path / "gone.so")

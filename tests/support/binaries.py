"""Small stand-ins for XLA libraries, built without a compiler.

The ELF files are complete enough for glibc to load them. Every export is a function that returns
zero, and a symbol may carry a version, as in `cudnnCreate@libcudnn.so.9`.
"""

import struct

_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21, "riscv64": 243}
_GLOB_DAT = {"x86_64": 6, "aarch64": 1025}
_RETURN_ZERO = {
    "x86_64": bytes.fromhex("31c0c3"),
    "aarch64": bytes.fromhex("000080d2c0035fd6"),
}
_PTX_ISA = {10: (6, 5), 11: (7, 1), 12: (8, 1), 13: (9, 0)}
_ALIGNMENT = 0x1000
_HEADERS_BYTES = 64 + 3 * 56


def elf(
    arch="x86_64",
    *,
    cuda=None,
    rocm=False,
    cubin=(),
    ptx=(),
    needed=(),
    soname=None,
    rpath=None,
    runpath=None,
    glibc=None,
    glibcxx=None,
    exports=(),
    imports=(),
    weak_imports=(),
    exec_stack=False,
    pjrt=False,
    payload=b"",
    ptx_isa=None,
    version_needs=None,
):
    """`version_needs` maps a library to the symbol versions that are asked of it.

    `cuda` leaves the marks of a real build: the name cuInit, the toolkit's folder, and the PTX
    ISA of that major. `payload` is read-only data.
    """
    wanted = dict(version_needs or {})
    if glibc:
        wanted["libc.so.6"] = [f"GLIBC_{glibc}"]
    if glibcxx:
        wanted["libstdc++.so.6"] = [f"GLIBCXX_{glibcxx}"]
    exports = [*exports, *(["GetPjrtApi"] if pjrt else [])]

    image, names = _Image(), _Strings()
    tags = [(1, names.add(name)) for name in dict.fromkeys([*needed, *wanted])]
    for tag, value in ((14, soname), (15, rpath), (29, runpath)):
        if value is not None:
            tags.append((tag, names.add(value if isinstance(value, str) else ":".join(value))))

    code = image.add(".text", 1, _RETURN_ZERO.get(arch, bytes(4)))
    symbols = [(name, 0x12, 0, 0) for name in imports]
    symbols += [(name, 0x22, 0, 0) for name in weak_imports]
    undefined = len(symbols)
    symbols += [(name, 0x12, 1, code) for name in exports]
    tags += _symbol_tables(image, names, symbols, undefined)
    tags += _version_tables(image, names, symbols, undefined, wanted, soname or "library")
    tags += _relocations(image, _GLOB_DAT.get(arch, 0), undefined)
    tags += [(5, image.add(".dynstr", 3, names.data)), (10, len(names.data)), (0, 0)]
    table = b"".join(struct.pack("<QQ", *entry) for entry in tags)
    dynamic = image.add(".dynamic", 6, table, entry_bytes=16)

    marks = b"CUDA\0cuda\0CudaPlatform\0ROCmPlatform\0NVPTX\0"  # CPU builds have these too.
    if cuda:
        marks += f"failed call to cuInit: \0/usr/local/cuda-{cuda}.0\0".encode()
    if cubin or ptx:
        image.add(".nv_fatbin", 1, fatbin(cubin, ptx, ptx_isa or _PTX_ISA[cuda or 12]))
    if rocm:
        marks += b"failed call to hipInit: \0"
        image.add(".hip_fatbin", 1, b"__CLANG_OFFLOAD_BUNDLE__")
    image.add(".rodata", 1, marks + payload)
    return image.finish(_MACHINES[arch], dynamic, len(table), exec_stack)


def fatbin(cubin=(), ptx=(), isa=(8, 1)):
    """Capabilities are written as `7.5` or `9.0a`."""
    entries = b""
    for kind, capabilities, (major, minor) in ((2, cubin, (1, 7)), (1, ptx, isa)):
        for capability in capabilities:
            flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(capability[-1], 0)
            number = int(capability.rstrip("af").replace(".", ""))
            entries += struct.pack(
                "<HHIQ8xHHI8xQ24x", kind, 0x101, 64, 8, minor, major, number, flags
            )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


class _Strings:
    def __init__(self):
        self.data = b"\0"

    def add(self, text):
        offset = len(self.data)
        self.data += text.encode() + b"\0"
        return offset


class _Image:
    """One segment that maps the file at address zero, so that offsets are addresses."""

    def __init__(self):
        self.data = bytearray(_HEADERS_BYTES)
        self.sections = []

    def add(self, name, kind, content, entry_bytes=0):
        self.data += bytes(-len(self.data) % 8)
        offset = len(self.data)
        self.data += content
        self.sections.append((name, kind, offset, len(content), entry_bytes))
        return offset

    def finish(self, machine, dynamic, dynamic_bytes, exec_stack):
        mapped = len(self.data)
        order = [section[0] for section in self.sections] + [".shstrtab"]
        names = _Strings()
        offsets = [names.add(name) for name in order]
        self.add(".shstrtab", 3, names.data)
        self.data += bytes(-len(self.data) % 8)
        table = len(self.data)
        self.data += bytes(64)
        for name, (_, kind, offset, size, entry) in zip(offsets, self.sections, strict=True):
            linked = ".dynsym" if kind in (4, 0x6FFFFFF6, 0x6FFFFFFF) else ".dynstr"
            link = 0 if kind in (1, 3) else order.index(linked) + 1
            self.data += struct.pack(
                "<IIQQQQIIQQ", name, kind, 2, offset, offset, size, link, kind == 11, 8, entry
            )
        self.data[:_HEADERS_BYTES] = (
            struct.pack("<4sBBB9xHHIQQQI", b"\x7fELF", 2, 1, 1, 3, machine, 1, 0, 64, table, 0)
            + struct.pack("<6H", 64, 56, 3, 64, len(order) + 1, len(order))
            + struct.pack("<II6Q", 1, 7, 0, 0, 0, mapped, mapped, _ALIGNMENT)
            + struct.pack("<II6Q", 2, 6, *[dynamic] * 3, *[dynamic_bytes] * 2, 8)
            + struct.pack("<II6Q", 0x6474E551, 7 if exec_stack else 6, 0, 0, 0, 0, 0, 16)
        )
        return bytes(self.data)


def _symbol_tables(image, names, symbols, undefined):
    bare = [symbol[0].partition("@")[0] for symbol in symbols]
    table = bytes(24) + b"".join(
        struct.pack("<IBxHQQ", names.add(name), info, section, value, 0)
        for name, (_, info, section, value) in zip(bare, symbols, strict=True)
    )
    chain = [_gnu_hash(name) & ~1 for name in bare[undefined:]]
    if chain:
        chain[-1] |= 1
    first = undefined + 1
    hashes = struct.pack(
        f"<4IQI{len(chain)}I", 1, first, 1, 6, 2**64 - 1, first if chain else 0, *chain
    )
    return [
        (6, image.add(".dynsym", 11, table, entry_bytes=24)),
        (11, 24),
        (0x6FFFFEF5, image.add(".gnu.hash", 0x6FFFFFF6, hashes)),
    ]


def _version_tables(image, names, symbols, undefined, wanted, soname):
    versions = [symbol[0].partition("@")[2] for symbol in symbols]
    defined = list(dict.fromkeys(filter(None, versions[undefined:])))
    asked = [version for each in wanted.values() for version in each]
    if not defined and not asked:
        return []
    index = {version: number for number, version in enumerate([*defined, *asked], 2)}
    table = struct.pack(f"<{len(symbols) + 1}H", 0, *(index.get(each, 1) for each in versions))
    tags = [(0x6FFFFFF0, image.add(".gnu.version", 0x6FFFFFFF, table, entry_bytes=2))]
    if defined:
        table = b""
        for number, name in enumerate([soname, *defined], 1):
            step = 0 if number > len(defined) else 28
            table += struct.pack("<4H3I", 1, number == 1, number, 1, _elf_hash(name), 20, step)
            table += struct.pack("<II", names.add(name), 0)
        tags += [
            (0x6FFFFFFC, image.add(".gnu.version_d", 1, table)),
            (0x6FFFFFFD, len(defined) + 1),
        ]
    if asked:
        table = b""
        for library, each in wanted.items():
            step = 0 if library == list(wanted)[-1] else 16 * (len(each) + 1)
            table += struct.pack("<HHIII", 1, len(each), names.add(library), 16, step)
            for name in each:
                step = 0 if name == each[-1] else 16
                table += struct.pack(
                    "<IHHII", _elf_hash(name), 0, index[name], names.add(name), step
                )
        tags += [(0x6FFFFFFE, image.add(".gnu.version_r", 1, table)), (0x6FFFFFFF, len(wanted))]
    return tags


def _relocations(image, kind, count):
    """One for each import, so that the loader really has to bind it."""
    if not count:
        return []
    slots = image.add(".got", 1, bytes(8 * count))
    table = b"".join(struct.pack("<QIIq", slots + 8 * n, kind, n + 1, 0) for n in range(count))
    return [(7, image.add(".rela.dyn", 4, table, entry_bytes=24)), (8, len(table)), (9, 24)]


def _gnu_hash(name):
    value = 5381
    for byte in name.encode():
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _elf_hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


_CPU_TYPES = {"x86_64": 0x01000007, "aarch64": 0x0100000C}


def macho(arch="aarch64", *, macos=None, payload=b"", needed=(), rpath=(), exports=(), imports=()):
    commands = [_with_text(0x0C, bytes(12), name) for name in needed]
    commands += [_with_text(0x8000001C, b"", folder) for folder in rpath]
    if macos:
        major, minor, patch = [*map(int, str(macos).split(".")), 0, 0][:3]
        commands.append(struct.pack("<6I", 0x32, 24, 1, major << 16 | minor << 8 | patch, 0, 0))
    names = _Strings()
    symbols = b"".join(
        struct.pack("<IBBHQ", names.add(f"_{name}"), kind, kind > 1, 0, 0)
        for kind, group in ((0x0F, exports), (0x01, imports))
        for name in group
    )
    start = 32 + sum(map(len, commands)) + 24 + 72
    body = symbols + names.data + payload
    commands.append(
        struct.pack("<6I", 2, 24, start, len(symbols) // 16, start + len(symbols), len(names.data))
    )
    size = start + len(body)
    commands.append(struct.pack("<II16s4Q4I", 0x19, 72, b"__TEXT", 0, size, 0, size, 5, 5, 0, 0))
    header = struct.pack("<8I", 0xFEEDFACF, _CPU_TYPES[arch], 0, 6, len(commands), start - 32, 0, 0)
    return header + b"".join(commands) + body


def universal(*slices):
    """A fat file that holds these results of `macho`."""
    offset = 8 + 20 * len(slices)
    table = struct.pack(">II", 0xCAFEBABE, len(slices))
    for each in slices:
        table += struct.pack(">5I", *struct.unpack_from("<II", each, 4), offset, len(each), 0)
        offset += len(each)
    return table + b"".join(slices)


def _with_text(command, fields, text):
    body = fields + text.encode() + b"\0"
    body += bytes(-(12 + len(body)) % 8)
    return struct.pack("<3I", command, 12 + len(body), 12 + len(fields)) + body

"""Stand-in libraries that name flags, and carry their schema, as XLA's builds do."""

import shlex

from tests.support.binaries import elf

BOOL, INT32, FLOAT, TEXT = 8, 5, 2, 9
XLA = {
    "xla_cpu_multi_thread_eigen": BOOL,
    "xla_dump_hlo_as_text": BOOL,
    "xla_dump_to": TEXT,
    "xla_force_host_platform_device_count": INT32,
    "xla_gpu_autotune_gemm_rtol": FLOAT,
    "xla_gpu_cuda_data_dir": TEXT,
    "xla_gpu_enable_command_buffer": ("FUSION", "CUBLAS"),
    "xla_gpu_shape_checks": ("IGNORE", "RUNTIME"),
    "xla_hlo_profile": BOOL,
    "xla_backend_extra_options": TEXT,
}
TENSORFLOW = (
    "tf_xla_auto_jit",
    "tf_xla_cpu_global_jit",
    "tf_xla_enable_xla_devices",
    "tf_xla_min_cluster_size",
)


def flag_data(flags=XLA, *, names=(), strict=True):
    """`names` are further strings, which the schema does not describe."""
    strings = [*flags, *names, *(["Flag parsing failed."] if strict else [])]
    return "".join(f"\0{each}\0" for each in strings).encode() + schema(flags)


def flag_library(path, flags=XLA, **options):
    path.write_bytes(elf(payload=flag_data(flags, **options)))
    return path


def schema(flags):
    fields, enums = b"", b""
    for index, (name, kind) in enumerate(flags.items()):
        if isinstance(kind, tuple):
            values = b"".join(_part(2, _part(1, value.encode())) for value in kind)
            enums += _part(4, _part(1, b"Enum%d" % index) + values)
            typed = bytes([5 << 3, 14]) + _part(6, b".xla.DebugOptions.Enum%d" % index)
        else:
            typed = bytes([5 << 3, kind])
        fields += _part(2, _part(1, name.encode()) + typed)
    return _part(4, _part(1, b"DebugOptions") + fields + enums)


def after_fix(env, fix):
    """The environment once a shell has run a fix's exports and unsets."""
    lexer = shlex.shlex(fix, posix=True, punctuation_chars=";")
    lexer.whitespace_split, lexer.commenters = True, ""
    words = [word for word in lexer if word != ";"]
    env = dict(env)
    for verb, argument in zip(words[::2], words[1::2], strict=True):
        name, _, value = argument.partition("=")
        assert verb in ("export", "unset")
        env[name] = value
    return {name: value for name, value in env.items() if value}


def _part(number, content):
    length, size = b"", len(content)
    while size >= 0x80:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content

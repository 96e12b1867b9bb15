"""A real XLA plugin as the judge of XLA_FLAGS.

Run as a program, it loads the plugin once, and for each value that it is sent forks a child that
creates a client with it. XLA reads the variable once per process, and aborts if it is displeased.
"""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

# Slots of PJRT_Api, and the sizes of their arguments
_INITIALIZE, _CREATE_CLIENT = (8, 16), (15, 88)
_LAST_WORDS = (b"Unknown flag", b"Flag parsing failed", b"Could not open file")


@contextmanager
def flag_oracle(plugin):
    """Yields a function that says whether the plugin aborts on a value of XLA_FLAGS."""
    command = [sys.executable, "-I", __file__, str(plugin)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={}
    ) as server:

        def aborts(text):
            print(json.dumps(text), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield aborts


def create_client(api):
    for slot, size in (_INITIALIZE, _CREATE_CLIENT):
        arguments = (ctypes.c_size_t * (size // 8))(size)
        assert not ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(api[slot])(arguments)


def load(plugin):
    entry = ctypes.CDLL(plugin).GetPjrtApi
    entry.restype = ctypes.POINTER(ctypes.c_void_p)
    return entry()


def _aborts(api, text):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        os.environb[b"XLA_FLAGS"] = text.encode()
        create_client(api)
        os._exit(0)
    os.close(writer)
    said = b""
    with open(reader, "rb", buffering=0) as output:
        while chunk := output.read(65536):
            said += chunk
            if any(words in said for words in _LAST_WORDS):
                os.kill(child, signal.SIGKILL)  # Its stack trace would take far longer.
                break
    return os.waitpid(child, 0)[1] != 0


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    loaded = load(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(_aborts(loaded, json.loads(line))), flush=True)  # noqa: T201

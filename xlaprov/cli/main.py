"""The program: parse, run the command, print its result, and choose the exit code."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Sequence

from xlaprov.cli import handlers
from xlaprov.cli.output import Output
from xlaprov.cli.parser import Answered, parse
from xlaprov.commands.result import Result
from xlaprov.model.errors import XlaprovError, io_failure
from xlaprov.model.findings import Code, error

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, as a service manager may leave it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(argv, Output.guessed_from(argv))
        sys.stdout.flush()
    except OSError as cause:
        # Python would try the flush again on the way out, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(cause, BrokenPipeError):  # The reader has seen enough, as `head` does.
            return 128 + signal.SIGPIPE
        print(
            f"error[{Code.IO_FAILED}]: cannot print the result: {cause.strerror}", file=sys.stderr
        )
        return io_failure(cause).exit_code
    return status


def _run(argv: Sequence[str], output: Output) -> int:
    try:
        command, arguments = parse(argv, os.environ)
        output = Output.for_command(command, arguments)
        return handlers.handle(command, arguments, output)
    except Answered as answer:
        print(answer)
        return 0
    except (KeyboardInterrupt, Exception) as cause:
        if _began_with_ctrl_c(cause):
            output.failure(Result((error(Code.INTERRUPTED, "interrupted"),)))
            return _INTERRUPTED
        if isinstance(cause, BrokenPipeError) or not isinstance(cause, (XlaprovError, OSError)):
            raise
        failure = io_failure(cause) if isinstance(cause, OSError) else cause
        if isinstance(failure.result, Result):
            output.result(failure.result)
        else:
            output.failure(Result(failure.findings))
        return failure.exit_code


def _began_with_ctrl_c(cause: BaseException | None) -> bool:
    """Python turns one into another error when it lands in a class statement or on a lock."""
    while cause is not None and not isinstance(cause, KeyboardInterrupt):
        cause = cause.__context__
    return cause is not None

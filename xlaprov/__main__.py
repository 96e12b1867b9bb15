"""The entry point of `xlaprov` and of `python -m xlaprov`."""

import gc
import signal


def run() -> int:
    # While Python imports and while it shuts down, Ctrl-C would print a traceback. There is
    # nothing to tidy then, so it may simply end the process.
    handler = signal.getsignal(signal.SIGINT)
    plain = signal.SIG_DFL if handler is signal.default_int_handler else handler
    signal.signal(signal.SIGINT, plain)
    # Nearly all that a command allocates lives until it ends; collecting it slows a cache hit.
    gc.set_threshold(100_000)
    from xlaprov.cli.main import main

    try:
        signal.signal(signal.SIGINT, handler)
        return main()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGINT, plain)
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(run())

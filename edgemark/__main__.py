"""The entry point of the `edgemark` command, and of `python -m edgemark`."""

import signal
import sys


def main() -> int:
    """Sets up signal handling, runs the command, and returns its exit status."""
    # During the imports, SIGINT terminates the process: libraries would convert KeyboardInterrupt to other errors.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from edgemark.cli.main import run_command

    signal.signal(signal.SIGINT, handler)
    for signal_number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(signal_number) is signal.SIG_DFL:  # unwinding deletes the lock and the temporary files
            signal.signal(signal_number, lambda signal_number, frame: sys.exit(128 + signal_number))
    return run_command()


if __name__ == "__main__":
    sys.exit(main())

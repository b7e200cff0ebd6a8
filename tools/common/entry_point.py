"""Logging and error reporting for a tool's process."""

import logging
import os
import sys
import threading
from collections.abc import Callable

from edgemark.errors import EdgemarkError

_INTERRUPTED = 130  # the exit status after SIGINT


def configure_logging() -> None:
    """Sends the tools' progress messages, and other libraries' warnings, to standard error."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tools").setLevel(logging.INFO)


def run_main(main: Callable[[], None]) -> None:
    """Calls `main`, and exits with a message instead of a traceback on bad input or Ctrl-C."""
    configure_logging()
    try:
        main()
    except (EdgemarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        if threading.active_count() == 1:
            sys.exit(_INTERRUPTED)
        sys.stdout.flush()
        os._exit(_INTERRUPTED)  # finalising the interpreter would abort a thread that is inside ONNX Runtime

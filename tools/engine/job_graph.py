"""Runs jobs concurrently, as their dependencies and the processor's cores allow."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from queue import SimpleQueue

_logger = logging.getLogger(__name__)
_CLEANUP_TIMEOUT = 2.0  # seconds that an interrupted job gets to remove its temporary files


@dataclass(frozen=True, kw_only=True)
class Job:
    """A node of the dependency graph."""

    run: Callable[[], object]  # called in a thread, so its work belongs in other processes
    dependencies: Collection[str] = ()
    cpu_count: int = 1


def run_jobs(jobs: Mapping[str, Job], cpu_count: int) -> None:
    """Runs every job once. Of those whose dependencies have finished, the first in `jobs` starts first.

    A job that needs more than `cpu_count` cores runs alone. A failure skips only the jobs that depend on it, and the
    first failure is raised once the others have finished.
    """
    pending, finished = dict(jobs), set[str]()
    running: dict[str, threading.Thread] = {}
    outcomes: SimpleQueue[tuple[str, BaseException | None]] = SimpleQueue()
    errors: list[BaseException] = []
    logged_messages = set[str]()

    def run_job(name: str) -> None:
        try:
            jobs[name].run()
        except BaseException as error:
            outcomes.put((name, error))
        else:
            outcomes.put((name, None))

    try:
        while True:
            for name in [name for name, job in pending.items() if finished.issuperset(job.dependencies)]:
                if running and sum(jobs[other].cpu_count for other in (*running, name)) > cpu_count:
                    break
                del pending[name]
                # A daemon thread, so that Ctrl-C does not wait for an LMDB to be built.
                running[name] = threading.Thread(target=run_job, args=(name,), daemon=True)
                running[name].start()
            # The first error is raised at the end, which is soon enough unless other jobs keep running.
            for message in map(str, errors):
                if message not in logged_messages and (running or message != str(errors[0])):
                    logged_messages.add(message)
                    _logger.error("error: %s", message)
            if not running:
                break
            name, error = outcomes.get()
            del running[name]
            if error is None:
                finished.add(name)
            else:
                errors.append(error)
    finally:
        for thread in running.values():
            thread.join(_CLEANUP_TIMEOUT / len(running))
    if errors:
        raise errors[0]
    if pending:
        raise ValueError(f"the dependencies of {', '.join(pending)} are missing or circular")

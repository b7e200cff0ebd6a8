import threading

import pytest

from tools.engine.job_graph import Job, run_jobs

TIMEOUT = 30  # seconds; reached only if the scheduler is broken


def test_independent_jobs_run_concurrently_and_before_their_dependants():
    barrier, order = threading.Barrier(2, timeout=TIMEOUT), []

    def wait_for_other_job():
        barrier.wait()
        order.append("independent")

    dependant = Job(run=lambda: order.append("dependant"), dependencies=["a", "b"])
    run_jobs({"c": dependant, "a": Job(run=wait_for_other_job), "b": Job(run=wait_for_other_job)}, cpu_count=3)
    assert order == ["independent", "independent", "dependant"]


@pytest.mark.parametrize("job_cpu_count", [3, 9])
def test_jobs_that_exceed_the_cpus_together_run_one_after_the_other(job_cpu_count):
    second_started, overlaps = threading.Event(), []
    first = Job(run=lambda: overlaps.append(second_started.wait(0.2)), cpu_count=job_cpu_count)
    run_jobs({"first": first, "second": Job(run=second_started.set, cpu_count=2)}, cpu_count=4)
    assert overlaps == [False]
    assert second_started.is_set()


def test_failure_skips_only_its_dependants():
    finished = []
    jobs = {
        "failing": Job(run=lambda: 1 / 0),
        "dependant": Job(run=lambda: finished.append("dependant"), dependencies=["failing"]),
        "other": Job(run=lambda: finished.append("other")),
    }
    with pytest.raises(ZeroDivisionError):
        run_jobs(jobs, cpu_count=1)
    assert finished == ["other"]


def test_missing_dependency_is_an_error():
    with pytest.raises(ValueError, match="dependencies of a are missing"):
        run_jobs({"a": Job(run=list, dependencies=["b"])}, cpu_count=1)


@pytest.mark.parametrize(("next_dependencies", "expected_log"), [([], ["error: division by zero"]), (["a"], [])])
def test_failure_is_logged_once_if_other_jobs_keep_running(caplog, next_dependencies, expected_log):
    jobs = {name: Job(run=lambda: 1 / 0, dependencies=next_dependencies * (name != "a")) for name in "ab"}
    jobs["c"] = Job(run=list, dependencies=next_dependencies)
    with pytest.raises(ZeroDivisionError):
        run_jobs(jobs, cpu_count=1)
    assert caplog.messages == expected_log

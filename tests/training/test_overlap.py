import signal
import threading
import time
from functools import partial

import pytest

from mmda_jax.training import stopping
from mmda_jax.training.overlap import overlapped


def test_two_jobs_run_together_and_results_keep_their_order():
    second_ended = threading.Event()

    def first():
        return "waited" if second_ended.wait(30) else "ran alone"

    jobs = [first, second_ended.set, lambda: "last"]
    assert list(overlapped(jobs, 2)) == ["waited", None, "last"]


@pytest.mark.parametrize("at_once", [1, 2])
def test_an_error_starts_no_further_job_and_waits_for_those_under_way(at_once):
    ended = []
    jobs = [partial(int, "no number"), *(partial(ended.append, i) for i in range(3))]
    with pytest.raises(ValueError, match="no number"):
        list(overlapped(jobs, at_once))
    assert ended == list(range(at_once - 1))


def test_a_signal_that_lands_on_a_job_s_thread_reaches_the_job():
    seen = []

    def job():
        time.sleep(0.1)  # The main thread is waiting by now.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        deadline = time.monotonic() + 10
        while not stopping.received() and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append(stopping.received())

    with pytest.raises(stopping.Stopped), stopping.handled():
        list(overlapped([job], 2))
    assert seen == [signal.SIGTERM]

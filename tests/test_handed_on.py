"""A loop waits for a helper that falls behind, and for no other."""

import queue
import threading
import time

import pytest

from jaxperf.probe.outline.handed_on import HandedOn


@pytest.fixture
def helper():
    """Repeats a job on another thread, until the test ends."""
    is_over, threads = threading.Event(), []

    def start(job):
        def repeat():
            while not is_over.is_set():
                job()
                time.sleep(0.01)

        threads.append(threading.Thread(target=repeat, daemon=True))
        threads[-1].start()

    yield start
    is_over.set()
    for thread in threads:
        thread.join()


def fill(jobs, count):
    for number in range(count):
        jobs.put(number)


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_a_burst_is_left_to_the_helper_but_what_comes_on_top_of_it_is_waited_for(helper, kind):
    jobs = kind()
    helper(lambda: jobs.empty() or jobs.get())
    handed_on = HandedOn()
    fill(jobs, 300)
    handed_on.seconds()
    assert jobs.qsize() > 100
    fill(jobs, 320 - jobs.qsize())
    assert handed_on.seconds() > 0.1
    assert 100 < jobs.qsize() <= 300


def test_a_helper_that_empties_its_queue_now_and_then_costs_the_loop_nothing(helper):
    lines = queue.Queue()

    def flush():
        time.sleep(0.3)
        while not lines.empty():
            lines.get()

    helper(flush)
    handed_on, counted = HandedOn(), 0.0
    for _ in range(8):
        fill(lines, 20)
        counted += handed_on.seconds()
    assert counted < 0.1


def test_a_queue_that_a_loader_fills_costs_the_loop_nothing(helper):
    batches = queue.Queue()
    helper(lambda: batches.put(0))
    handed_on = HandedOn()
    for _ in range(3):
        fill(batches, 50)
        assert handed_on.seconds() < 0.1
    assert batches.qsize() > 150

"""A timed thread leaves a core that it has to share."""

import os
import time

import pytest

from jaxperf.probe import runtime
from jaxperf.probe.timing.sampler import Sampler


@pytest.mark.parametrize(("waiting", "moves"), [(0.5, 3), (0.0, 0)])
def test_a_thread_moves_after_each_batch_in_which_it_waited_for_its_core(monkeypatch, waiting, moves):
    moved = []
    monkeypatch.setattr(runtime, "queued_seconds_of", lambda *thread: waiting * time.perf_counter())
    monkeypatch.setattr(runtime, "leave_core", lambda: moved.append(True))
    turn = Sampler(lambda calls: time.sleep(0.05) or 1.0, batch=1).turn(calls=3)
    assert (len(moved), turn["value"]) == (moves, 1.0)


@pytest.mark.parametrize(("allowed", "asked"), [({0, 1, 2}, [{0, 2}, {0, 1, 2}]), ({1}, [])])
def test_a_thread_that_has_left_its_core_may_use_every_core_again(monkeypatch, allowed, asked):
    masks = []
    monkeypatch.setattr(runtime, "current_core", lambda: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: allowed, raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", lambda process, mask: masks.append(mask), raising=False)
    runtime.leave_core()
    assert masks == asked

import queue
import threading

import pytest
from apscheduler.schedulers.background import BackgroundScheduler

from previewer.errors import Unavailable
from previewer.runloop.queue import WorkQueue


@pytest.fixture
def work():
    scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
    scheduler.start()
    work = WorkQueue("test", scheduler, threads=4, longest_retry=0.01)
    yield work
    work.stop()
    scheduler.shutdown()


def test_attention_during_a_pass_gives_one_more_pass_and_blocks_no_other_key(work):
    passes, go_on = queue.Queue(), threading.Event()
    work.start(lambda key: (passes.put(key), key == "slow" and go_on.wait()))
    work.add("slow")
    assert passes.get(timeout=10) == "slow"
    for key in ("slow", "slow", "slow", "other"):
        work.add(key)
    assert passes.get(timeout=10) == "other"
    go_on.set()
    assert passes.get(timeout=10) == "slow"
    work.stop()
    assert passes.empty()


def test_a_failed_pass_is_repeated_until_it_succeeds(work):
    faults, done = [Unavailable("down"), ValueError("bug")], threading.Event()

    def handle(_):
        if faults:
            raise faults.pop()
        done.set()

    work.add("key")
    work.start(handle)
    assert done.wait(10)


def test_a_rate_limit_is_waited_out_whatever_arrives_meanwhile(work):
    passes = queue.Queue()

    def handle(key):
        passes.put(key)
        if key == "limited":
            raise Unavailable("rate limit", retry_after=3600)

    work.start(handle)
    work.add("limited")
    assert passes.get(timeout=10) == "limited"
    for key in ("limited", "other"):
        work.add(key)
    assert passes.get(timeout=10) == "other"
    work.stop()
    assert passes.empty()

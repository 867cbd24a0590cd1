from concurrent.futures import ThreadPoolExecutor
from itertools import count

from numba import njit

from distfs.execution.work_time import get_work_time


def test_compile_time_is_subtracted_only_in_the_compiling_thread(monkeypatch):
    ticks = count()
    monkeypatch.setattr("distfs.execution.work_time.perf_counter", lambda: 0.0)
    monkeypatch.setattr("numba.core.event.timer", lambda: next(ticks))
    start_time = get_work_time()
    njit(lambda x: x + 1)(1)
    assert get_work_time() < start_time
    with ThreadPoolExecutor(1) as thread_pool:
        assert thread_pool.submit(get_work_time).result() == 0

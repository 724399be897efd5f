from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from daskmm.blas import one_blas_thread


def limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_holders_on_two_threads_restore_the_limit():
    before, holders = limits(), [one_blas_thread(), one_blas_thread()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(holders[0].__enter__).result()
        second.submit(holders[1].__enter__).result()
        first.submit(holders[0].__exit__, None, None, None).result()
        assert limits() == {1}
        second.submit(holders[1].__exit__, None, None, None).result()
        assert limits() == before

"""Working ahead in threads. Decoding and resizing release the interpreter, so threads run side by side."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from threadpoolctl import ThreadpoolController


def prefetch[A, B](function: Callable[[A], B], items: Iterable[A], workers: int) -> Generator[B, None, None]:
    """`map`, in order, with a few results in the making at any time. With no workers, none are."""
    if not workers:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=_work_alone, initargs=(ThreadpoolController(),))
    pending: deque[Future[B]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _work_alone(libraries: ThreadpoolController) -> None:
    """Or this thread would start an OpenMP thread for each core. `torch.set_num_threads` would limit others too."""
    torch.get_num_threads()  # PyTorch sets a thread's limit at its first call, which would undo this one
    libraries.select(user_api="openmp").limit(limits=1)

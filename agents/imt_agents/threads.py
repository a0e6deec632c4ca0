"""Running torch on one thread."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Also a decorator. It does not load torch where nothing else has.

    Sums then do not depend on the number of cores. And tensors this small gain nothing from more
    threads, but run ten times slower when those threads must wait for a busy core.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)

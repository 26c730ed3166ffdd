"""A model's attributes, which threads may share.

A fit never edits the attributes in place: it swaps in a new dictionary. So a reader needs no lock,
and has one consistent fit for as long as it holds one dictionary. Only writers take turns.
"""

import os
import threading

#: One lock serves every model, so that none holds a lock and all still pickle. It is held only for
#: work that keeps the GIL anyway: never while rows are read, or a model is solved.
writing = threading.RLock()


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global writing
    writing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)

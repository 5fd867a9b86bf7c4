"""What a worker does first. It imports nothing heavy, so that this holds while the worker imports JAX."""

import gc
import os
import signal
import threading
from multiprocessing.connection import Connection


def start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report
    gc.set_threshold(50_000)  # at Python's 700, collecting takes a third of the time to import and trace

    def follow_parent() -> None:
        lifeline.poll(None)  # returns when the parent dies
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()

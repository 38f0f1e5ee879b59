"""Lets a training run finish its step, and save, when it is told to stop."""

import signal
import threading


def interruption() -> threading.Event:
    """An event that Ctrl-C and SIGTERM set from now on, instead of ending the program."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop

import threading

import pytest


@pytest.fixture
def unstick():
    """An event for stuck threads to wait on, set after the test."""
    event = threading.Event()
    yield event
    event.set()

"""The application's logging set-up under `jobqueue worker`."""

import pytest

APP = """
import logging, logging.config
from jobqueue import Queue

queue = Queue(NAME)
own = logging.StreamHandler()
own.setFormatter(logging.Formatter("OWN %(message)s"))
ROOT = {"version": 1, "handlers": {"own": {"()": lambda: own}}, "root": {"handlers": ["own"]}}

@queue.task(retry_max=0)
def charge():
    in_task()
    logging.getLogger("shop").warning("charging")
    raise ValueError

def in_task():
    pass
"""


@pytest.fixture
def logged(application, spawn, sq):
    """How each line that holds a text begins: OWN in the application's format, and 20 for the command's date."""

    def run(set_up, *options):
        application(APP + set_up)
        sq.add_job(sq.create_job(name="charge", retry_max=0))
        lines = spawn("jobqueue", "worker", "app:queue", "--until-idle", *options).finish(30).splitlines()
        texts = ("charging", "ValueError", "is running")
        return [["OWN" if line.startswith("OWN") else line[:2] for line in lines if text in line] for text in texts]

    return run


@pytest.mark.parametrize(
    ("set_up", "task", "failure", "start"),
    [
        ("logging.basicConfig(handlers=[own], level='INFO')", ["OWN"], ["OWN"], ["OWN"]),
        ("logging.config.dictConfig(ROOT)", ["OWN"], ["OWN"], []),
        ("logging.getLogger('shop').addHandler(own)", ["OWN"], ["20"], ["20"]),
        ("def in_task(): logging.config.dictConfig(ROOT)", ["OWN"], ["OWN"], ["20"]),
        ("def in_task(): logging.info('sets up the root logger if nobody has')", ["20"], ["20"], ["20"]),
        ("own.setLevel('ERROR'); logging.root.addHandler(own)", ["20"], ["20"], []),
    ],
    ids=["basicConfig", "dictConfig", "one logger", "late", "none", "errors only"],
)
def test_it_wins_and_each_line_is_logged_once(logged, set_up, task, failure, start):
    assert logged(set_up) == [task, failure, start]


def test_log_level_still_sets_the_level_of_the_workers_own_lines(logged):
    assert logged("logging.root.addHandler(own)", "--log-level", "info") == [["OWN"]] * 3

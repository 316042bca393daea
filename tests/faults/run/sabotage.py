"""Breaking the queue from outside, to show that the checker notices."""

from jobqueue.model import attempts, deaths
from jobqueue.store import settle
from jobqueue.worker.attempt import Attempt


def remove_token_guard():
    conclude = attempts.conclude
    attempts.conclude = lambda doc, token, outcome, now: conclude(doc, doc.get("token"), outcome, now)


def remove_repair():
    async def nothing(*args, **kwargs):
        return 0

    settle.repair.__code__ = nothing.__code__  # Reaches the modules that have already imported it.


def charge_every_stall():
    deaths.was_alone = lambda doc: True


def forget_abandoned_work():
    Attempt._find_running = lambda attempt: []


SABOTAGES = {
    "token-guard": remove_token_guard,
    "repair": remove_repair,
    "blame": charge_every_stall,
    "abandoned-work": forget_abandoned_work,
}

"""What a worker's death does to the jobs that it held. Only a job that is clearly to blame pays with a retry.

Any of them may have killed it, so each death narrows the search. After `SUSPECT_AFTER` deaths a job is a suspect,
and a process runs one suspect at a time. After `ISOLATED_AFTER`, the process is cleared for it.
"""

from jobqueue.model import attempts, hooks
from jobqueue.model.change import Change
from jobqueue.model.document import ACTIVE, HOOK, QUEUED, Doc, option
from jobqueue.model.outcomes import RETURNED, Outcome, error_doc

STALLED = Outcome("failed", error=error_doc("JobStalled", "the worker stopped renewing its lease"))

SHARED_PROCESS = "+"  # Ends a token whose process also runs jobs that this queue's reviewer cannot see.


def worker_of(token: str) -> str:
    return token.partition(":")[0]


def was_alone(doc: Doc) -> bool:
    """`beside` is the token under which the reviewer found the job among others of its worker."""
    token: str = doc["token"]
    return doc.get("beside") != token and not token.endswith(SHARED_PROCESS)


def stall(doc: Doc, now: float) -> Change:
    """The next state of a job whose lease has ended."""
    if doc["status"] == ACTIVE:
        # Without retries a job must never start twice.
        change = attempts.after_death(doc, STALLED, was_alone(doc) or not option(doc, "retry_max"), now)
    else:
        change = attempts.release(doc, RETURNED, now)
        if doc["gate"] == HOOK and doc["status"] not in QUEUED and "removed" not in doc:
            change = hooks.after_death(doc, change, now)
    return change.also({}, "beside")

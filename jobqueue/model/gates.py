"""Where a job goes when it queues, and what it lets go of when it finishes."""

from jobqueue.model.change import Change
from jobqueue.model.document import (
    COMPLETED,
    DONE,
    ENDED,
    GONE,
    GONE_KEPT,
    KEY,
    LINE,
    PARENTS,
    READY,
    TIME,
    Doc,
    is_suspect,
    lane_of,
    option,
    solo_key,
    unique_solo,
)

LEASE_FIELDS = ("token", "seats", "resumes")
GROUP_FIELDS = ("line", "holds", "offered")
LOCKS = (*LEASE_FIELDS, *GROUP_FIELDS, "solo", "awaits")
PRIVATE = ("data", "state", "log")  # No waiter or dependant reads these, so a hidden job loses them.


def place(doc: Doc, now: float, start: str = TIME) -> Change:
    """Queue the job at the first gate that stops it, counting from `start`."""
    due = doc["due"]
    solo = solo_key(doc)
    if start == PARENTS and "parents" in doc:
        gate = PARENTS
    elif due > now:
        gate = TIME
    elif solo and start != LINE and "line" not in doc:
        gate = KEY
    elif "group" in doc and "holds" not in doc:
        gate = LINE
    else:
        gate = READY

    change = ready(doc, now) if gate == READY else Change({"gate": gate, "at": due if gate == TIME else 0})
    if gate == LINE:
        change.set["line"] = True
    elif gate != READY and "line" in doc and ("offered" in doc or "holds" not in doc):
        change.unset += GROUP_FIELDS  # Only a job that has started keeps its group while it is not due.
    if solo and "solo" not in doc:
        change.set["solo"] = solo
    if gate in (PARENTS, KEY, LINE) or "line" in doc:
        change.set["todo"] = True
    if "token" in doc:
        change.unset += LEASE_FIELDS
    return change


def ready(doc: Doc, now: float) -> Change:
    """Put the job in the lane of the conditions it still needs; `at` is when the next one is waived."""
    if "requires" not in doc and "deaths" not in doc:
        return Change({"gate": READY, "lane": doc.get("name", "")}, ("at",))
    needed = conditions_needed(doc, now)
    change = Change({"gate": READY, "lane": lane_of(doc.get("name"), list(needed), is_suspect(doc))})
    waivers = [end for end in needed.values() if end is not None]
    return change.also({"at": min(waivers)}) if waivers else change.also({}, "at")


def conditions_needed(doc: Doc, now: float) -> dict[str, float | None]:
    """Each condition that is not waived yet, with the instant at which it will be."""
    ends = {name: None if wait is None else doc["created"] + wait for name, wait in doc.get("requires", ())}
    return {name: end for name, end in ends.items() if end is None or end > now}


def finish(doc: Doc, status: str, finished: float) -> Change:
    """Bring the job to rest and free its locks."""
    retention = option(doc, "retention")
    fields: Doc = {"status": status, "finished": finished, "gate": DONE, "at": finished + retention}
    unset = [name for name in (*LOCKS, "deaths") if name in doc]
    if status != COMPLETED:
        fields.update(gate=ENDED, lane=doc.get("name", ""), todo=True)
    elif "line" in doc or "solo" in doc or "linked" in doc:
        fields["todo"] = True
    if "key" in doc:
        if _keeps_key(doc, status):
            fields["key_until"] = finished + doc["unique_for"]
        else:
            unset.append("key")
    if not retention:
        fields.update(status=GONE, outcome=status, at=finished + GONE_KEPT)
        if status == COMPLETED:
            fields["gate"] = GONE
            unset += PRIVATE
    return Change(fields, tuple(unset))


def finish_while_running(doc: Doc, status: str, now: float) -> Change:
    """Finish a job whose handler has not ended. It keeps its lease and its locks until then."""
    change = Change({"status": status, "finished": doc.get("finished", now), "todo": True}, ("resumes",))
    if "key" in doc and not _keeps_key(doc, status):
        # The key is free for a new job to be added, and that job waits for this handler.
        change.also({"exclusive": True, "solo": unique_solo(doc)}, "key")
    return change


def _keeps_key(doc: Doc, status: str) -> bool:
    return status == COMPLETED and bool(doc.get("unique_for"))


def hide(doc: Doc, now: float) -> Change:
    """Hide a job that is at rest. The reviewer deletes it later."""
    fields = {"status": GONE, "gate": GONE, "at": now + GONE_KEPT}
    return Change(fields if doc["status"] == GONE else {**fields, "outcome": doc["status"]}, PRIVATE)


def without(doc: Doc, names: tuple[str, ...]) -> Doc:
    return {name: value for name, value in doc.items() if name not in names}

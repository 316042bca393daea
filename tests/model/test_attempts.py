import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from jobqueue import Cancel, Fail, Reschedule, Terminate
from jobqueue.model import attempts, deaths, outcomes, verbs
from jobqueue.model.document import FINISHED, shown_status
from jobqueue.model.drafts import new_document

seeded = settings(derandomize=True, deadline=None, database=None)
NOW = 2e9

FAILURES = [outcomes.of_exception(OSError()), outcomes.of_exception(Fail("no", 1, 5)), deaths.STALLED]
FREE = [outcomes.RETURNED, outcomes.UNSTARTED, outcomes.of_exception(Reschedule(delay=7))]
ENDINGS = [outcomes.of_return("done"), outcomes.of_exception(Cancel()), outcomes.of_exception(Terminate())]

any_outcome = st.sampled_from(FAILURES + FREE + ENDINGS)
options = st.fixed_dictionaries(
    {"retry_max": st.integers(0, 5)},
    optional={
        "retry_delay": st.floats(0, 1000),
        "retention": st.sampled_from([0, 60]),
        "priority": st.integers(1, 100),
    },
)


def started(doc, token="token"):
    attempts.start(doc, token, NOW, 15).apply(doc)
    return doc


def attempt(doc, outcome):
    attempts.conclude(started(doc), "token", outcome, NOW).apply(doc)


@seeded
@given(options, st.lists(st.sampled_from(FAILURES + FREE), max_size=25))
def test_only_failures_use_retries_and_the_one_past_the_last_terminates(options, history):
    doc, failures, starts = new_document("id", options, NOW), 0, 0
    for outcome in history:
        attempt(doc, outcome)
        failures += outcome in FAILURES
        starts += outcome is not outcomes.UNSTARTED
        assert doc["process_count"] == starts
        assert "token" not in doc
        if failures > options["retry_max"]:
            assert (shown_status(doc), doc.get("retry_count", 0)) == ("terminated", options["retry_max"])
            return
        assert doc["status"] == ("failed" if outcome in FAILURES else "waiting")
        assert doc.get("retry_count", 0) == failures
        assert doc["gate"] == ("time" if doc["due"] > NOW else "ready")


@seeded
@given(options, st.sampled_from(ENDINGS))
def test_an_ending_finishes_the_job_whatever_retries_are_left(options, outcome):
    doc = new_document("id", options, NOW)
    attempt(doc, outcome)
    assert (shown_status(doc), doc["finished"]) == (outcome.kind, NOW)


@seeded
@given(options, any_outcome, any_outcome)
def test_an_attempt_concludes_once_and_never_for_another(options, outcome, again):
    doc = started(new_document("id", options, NOW))
    before = copy.deepcopy(doc)
    assert attempts.conclude(doc, "earlier token", outcome, NOW) is None
    change = attempts.conclude(doc, "token", outcome, NOW)
    assert doc == before
    change.apply(doc)
    assert attempts.conclude(doc, "token", again, NOW) is None


@seeded
@given(options, st.booleans(), st.sampled_from(["cancelled", "terminated"]), any_outcome)
def test_no_outcome_undoes_a_verb(options, repeat, status, outcome):
    doc = started(new_document("id", {**options, "repeat": repeat}, NOW))
    verbs.end(doc, status, "recalled", NOW).apply(doc)
    attempts.conclude(doc, "token", outcome, NOW + 1).apply(doc)
    assert (shown_status(doc), doc["error"]["message"], doc.get("result")) == (status, "recalled", None)
    assert "token" not in doc


@seeded
@given(st.integers(0, 3), st.integers(1, 4), st.data())
def test_each_run_of_a_repeat_has_fresh_retries(retries, repeats, data):
    doc = new_document("id", {"retry_max": retries, "repeat": repeats}, NOW)
    for _ in range(repeats + 1):
        assert doc["status"] == "waiting"
        failures = data.draw(st.integers(0, retries + 1))
        for outcome in ([deaths.STALLED] * failures + [outcomes.NO_RESULT])[: retries + 1]:
            attempt(doc, outcome)
    assert doc["status"] in FINISHED

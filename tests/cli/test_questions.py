"""An answer covers the jobs that the question counted."""

import os
import pty

import pytest

from jobqueue import InvalidJob, Limit


@pytest.fixture
def ask(spawn, sq):
    """Starts a command on a terminal and waits for its question. `process.agree()` answers yes."""
    keyboard, terminal = pty.openpty()

    def ask(*words):
        process = spawn("jobqueue", *words, "-q", sq.name, stdin=terminal)
        process.agree = lambda: os.write(keyboard, b"y\n")
        process.wait_for("[y/N]")
        return process

    yield ask
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("words", ["remove", "cancel", "update --priority high"])
def test_jobs_that_came_to_match_are_spared(ask, sq, add, words):
    stays, leaves, comes = (add(name=name) for name in "aab")
    process = ask(*words.split(), "--name", "a")
    others = [sq.update_job(leaves, name="b"), sq.update_job(comes, name="a"), sq.get_job(add(name="a"))]
    process.agree()
    output = process.finish()
    assert [sq.get_job(job).to_dict() for job in others] == [job.to_dict() for job in others]
    assert (job := sq.get_job(stays)) is None or (job.status, job.priority) != ("waiting", "normal")
    assert "1 of 2 jobs" in output and "1 no longer matching" in output


def test_many_batches_are_checked_whole_and_changed_whole(cli, sq, add):
    sq.add_jobs([sq.create_job(unique=f"k{n}" if n < 1500 else None) for n in range(10_050)])
    cli("update", "--status", "waiting", "--unique-for", "1h", "--yes", code=1)
    assert not any(job.unique_for for job in sq.find_jobs(20_000))
    assert cli("cancel", "--status", "waiting", "--yes", "--json").json["changed"] == 10_050


def test_drop_asks_again_when_other_jobs_came(ask, sq, add):
    counted = add()
    process = ask("drop")
    sq.remove_job(counted)
    add(), add()
    process.agree()
    process.wait_for("with its 2 jobs?")
    assert sq.count_jobs() == 2
    process.agree()
    process.finish()
    assert sq.name not in sq.queues()


def test_an_id_does_not_rerun_a_completed_job_unasked(cli, sq, add):
    job = add()
    sq.process(lambda job: None, until_idle=True)
    assert "completed already" in cli("reanimate", job.id, code=1).err
    assert sq.get_job(job).status == "completed"
    cli("reanimate", job.id, "--yes")
    assert sq.get_job(job).status == "waiting"


def test_a_filter_that_is_given_twice_is_refused(cli, sq, add):
    add(name="b", data={"n": 2})
    assert "one value" in cli("remove", "--yes", "--name", "a", "--name", "b", code=2).err
    assert "twice" in cli("remove", "--yes", "--data", "n=1", "--data", "n =2", code=2).err
    for filter, keywords in (({"name": "a"}, {"name": "b"}), ({"any_tags": "a", "anyTags": "b"}, {})):
        with pytest.raises(InvalidJob, match="twice"):
            sq.remove_job(filter, **keywords)
    assert sq.count_jobs() == 1


def test_a_typed_name_is_trimmed_and_one_that_nothing_has_is_pointed_out(cli, sq, add):
    add(name="fetch")
    assert cli("pause", "fetch ").err == ""
    assert "No job or worker has the name 'd:*'" in cli("limit", " d:*", "--rate", "1/m").err
    cli("pause", " ", code=1)
    assert (sq.paused(), sq.limits()) == (["fetch"], [Limit("d:*", None, "1/m")])
    sq.set_limit("fetch ", concurrency=1)
    cli("limit", "fetch ", "--concurrency", "none")
    assert sq.limits() == [Limit("d:*", None, "1/m")]


def test_a_damaged_job_does_not_pass_for_one_that_changed(cli, sq, add, server):
    job = add()
    with server.client() as client:
        jobs = client[sq.server_info().database][f"jobqueue.{sq.name}.jobs"]
        jobs.update_one({"_id": job.id}, {"$set": {"priority": "urgent"}})
    assert sq.get_job(job).status == "terminated"
    assert "changed meanwhile" not in cli("remove", job.id).err


@pytest.mark.parametrize("verb", ["cancel", "remove"])
def test_a_job_does_not_escape_by_starting(cli, sq, add, verb):
    jobs = [add(repeat=True, repeat_delay=0) for _ in range(20)]
    with sq.worker(lambda job: None, concurrency=10):
        assert cli(verb, *(job.id for job in jobs), "--json").json["changed"] == 20
        assert sq.count_jobs(status=["waiting", "active"]) == 0


def test_removing_a_parent_does_not_spare_its_counted_children(cli, sq, add):
    parent = add()
    sq.add_jobs([sq.create_job(depends_on=[parent]) for _ in range(1100)])
    assert cli("remove", "--status", "waiting", "--yes", "--json").json["changed"] == 1101
    assert sq.count_jobs() == 0

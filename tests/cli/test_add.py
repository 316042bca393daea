import signal

import pytest

from tests.support.fail_points import fail_point
from tests.support.waiting import until_sync

LINES = '{"name": "café"}\n\n{"name": "b", "retryMax": 1}\n'
ARRAY = '[\n  {"name": "café"},\n  {"name": "b",\n   "retryMax": 1}\n]\n'


def test_options_reach_the_job(cli):
    words = ("mail", "--data", '{"to": 1}', "--priority", "7", "--timeout", "none", "--requires", "gpu=1h")
    job = cli("add", *words, "--unique", "k", "--json").json
    assert (job["name"], job["data"], job["priority"], job["timeout"]) == ("mail", {"to": 1}, 7, None)
    assert job["requires"] == {"gpu": 3600}
    again = cli("add", "--unique", "k")
    assert again.out.strip() == job["id"] and "No new job" in again.err


@pytest.mark.parametrize("text", [LINES, ARRAY], ids=["lines", "array"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_reads_alike_however_it_was_saved(cli, tmp_path, text, encoding, newline):
    (tmp_path / "jobs").write_text(text, encoding, newline=newline)
    jobs = cli("add", "--file", "jobs", "--retry-max", "5", "--json").json
    assert [(job["name"], job["retry_max"]) for job in jobs] == [("café", 5), ("b", 1)]


def test_a_files_words_may_be_in_any_case_and_its_data_is_kept_as_it_is(cli, tmp_path):
    (tmp_path / "jobs").write_text('{"priority": "HIGH", "backoff": "Fixed", "data": {"priority": "HIGH"}}')
    [job] = cli("add", "--file", "jobs", "--json").json
    assert (job["priority"], job["backoff"], job["data"]) == ("high", "fixed", {"priority": "HIGH"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n\n{"priorty": 1}\n', "line 3: unknown job option 'priorty'"),
        (b'[\n{},\n{"priority": 0}\n]', "line 3: priority"),
        (b'{}\n{"name": "a"\n{}\n', "line 2: not valid JSON"),
        (b"[{},\n{}", "line 2: not valid JSON"),
        (b'{}\n{"name": "a", "name": "b"}', "line 2: not valid JSON: the key 'name' is given twice"),
        (b'{}\n{"name": "caf\xe9"}', "line 2: not valid UTF-8"),
        (b"{}\n7", "line 2: expecting an object"),
        (b'{}\n{"persistent": false}', "line 2: a job that is not persistent"),
        pytest.param(b"{}\n" * 1500 + b'{"depends_on": ["nope"]}', "line 1501: depends_on", id="late-parent"),
        (b"\n", "the file is empty"),
    ],
)
def test_a_bad_file_names_its_line_and_adds_nothing(cli, sq, tmp_path, content, message):
    (tmp_path / "jobs").write_bytes(content)
    assert message in cli("add", "--file", "jobs", code=1).err
    assert sq.count_jobs() == 0


@pytest.fixture
def numbered(tmp_path):
    """A file of 2,500 jobs, whose data is their line."""
    (tmp_path / "jobs").write_text("".join(f'{{"data": {line}}}\n' for line in range(1, 2501)))
    return "add", "--file", "jobs"


def test_an_interrupted_file_says_what_was_added_and_resumes(spawn, cli, sq, server, numbered):
    sq.resume()
    slow = {
        "blockConnection": True,
        "blockTimeMS": 1000,
        "namespace": f"{sq.server_info().database}.jobqueue.{sq.name}.jobs",
    }
    with fail_point(server, failCommands=["insert"], **slow) as point:
        process = spawn("jobqueue", *numbered, "-q", sq.name)
        until_sync(point.hits, 60)
        process.send_signal(signal.SIGINT)
        output = process.finish(code=130)
    added = sq.count_jobs()
    assert f"added the first {added:,} of 2,500 jobs, those before line {added + 1}. " in output
    cli(*numbered, "--resume", output.split()[-1])
    assert [job.data for job in sq.find_jobs(5000)] == list(range(2500, 0, -1))


def test_a_batch_whose_answer_was_lost_is_not_added_twice(spawn, cli, sq, proxy, tmp_path, numbered):
    lost = proxy.drop_reply("insert", silent=True)
    process = spawn("jobqueue", *numbered, "-q", sq.name, "--url", f"{proxy.url}&timeoutMS=3000")
    output = process.finish(code=1)
    assert lost.dropped and "perhaps some up to line 1000" in output
    (tmp_path / "other").write_text("{}")
    assert "this very file" in cli("add", "--file", "other", "--resume", output.split()[-1], code=1).err
    cli(*numbered, "--resume", output.split()[-1])
    assert sq.count_jobs() == 2500


def test_the_token_that_is_printed_first_adds_no_job_twice(cli, sq, numbered):
    cli(*numbered, "--resume", cli(*numbered).err.split()[-1])
    assert sq.count_jobs() == 2500


def test_a_typed_name_is_trimmed(cli, sq):
    assert cli("add", "send ", "--json").json["name"] == "send"

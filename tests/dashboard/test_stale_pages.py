"""A form acts on what its page showed, whatever has happened since."""

import html
import re

import pytest

from jobqueue import Limit, Terminate
from tests.support.waiting import until


def hidden_fields(page):
    fields = {}
    for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', page):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


@pytest.fixture
def ask(web, base):
    """The form of a confirmation page."""

    async def ask(verb, **query):
        return hidden_fields(await web.read(f"{base}/confirm", verb=verb, **query))

    return ask


@pytest.fixture
def answer(web, base):
    """Posts a form, and gives the page that follows once the verb has ended."""

    async def answer(form, client=web, to="apply"):
        response = await client.post(f"{base}/{to}", data=form)
        assert response.status_code == 303, response.text
        return html.unescape(await client.read(response.headers["location"]))

    return answer


@pytest.mark.core
@pytest.mark.parametrize("verb", ["remove", "cancel", "terminate", "run-now", "retry"])
async def test_a_filter_takes_only_the_jobs_that_were_counted(q, ask, answer, verb):
    stays, leaves, comes = await q.add_jobs([q.create_job(name=name, delay="1h") for name in "aab"])
    if verb == "retry":
        await q.terminate_job(status="waiting")
    form = await ask(verb, scope="filter", name="a")
    others = [await q.update_job(leaves, name="b"), await q.update_job(comes, name="a")]
    before = (await q.get_job(stays)).to_dict()
    page = await answer(form)
    assert [(await q.get_job(job)).to_dict() for job in others] == [job.to_dict() for job in others]
    assert (after := await q.get_job(stays)) is None or after.to_dict() != before
    assert "1 job that changed meanwhile: 1 no longer matching" in page


@pytest.mark.parametrize("persistent", [True, False])
async def test_two_counted_jobs_never_become_a_hundred(q, ask, answer, persistent):
    jobs = await q.add_jobs([q.create_job(persistent=persistent) for _ in range(100)])
    await q.cancel_job(jobs[40:42])
    form = await ask("remove", scope="filter", status="cancelled")
    await q.cancel_job(status="waiting")
    await answer(form)
    assert {job.id for job in await q.find_jobs()} == {job.id for job in jobs[:40] + jobs[42:]}


async def test_another_process_takes_the_answer_only_for_the_same_jobs(q, dashboard, ask, answer):
    other = await dashboard()
    first, second = await q.add_jobs([q.create_job(name=name) for name in "ab"])
    form = await ask("remove", scope="filter", name="a")
    await q.update_job(first, name="b")
    await q.update_job(second, name="a")
    question = await answer(form, other)
    assert await q.count_jobs() == 2
    assert "That answer changed nothing" in question and "Remove 1 job?" in question
    await answer(await ask("remove", scope="filter", name="a"), other)
    assert [job.id for job in await q.find_jobs()] == [first.id]


@pytest.mark.parametrize("scope", ["filter", "selection"])
async def test_a_retry_that_is_sent_twice_runs_once(q, ask, answer, fail, scope):
    def fail_again(job):
        raise Terminate("again")

    (job,) = await fail(ValueError())
    form = await ask("retry", scope=scope, id=job.id, status="terminated")
    await answer(form)
    await q.process(fail_again, until_idle=True)
    page = await answer(form)
    assert (await q.get_job(job)).status == "terminated"
    assert ("That answer changed nothing" if scope == "filter" else "1 run again") in page


async def test_a_picked_job_that_has_moved_on_is_left_but_a_filter_follows_it(q, ask, answer):
    job = await q.add_job(q.create_job(name="a"))
    picked, filtered = await ask("remove", id=job.id), await ask("remove", scope="filter", name="a")
    await q.process(lambda job: "a result", until_idle=True)
    assert "1 now completed" in await answer(picked)
    assert (await q.get_job(job)).result == "a result"
    await answer(filtered)
    assert await q.get_job(job) is None


async def test_a_limit_that_changed_under_the_form_is_not_overwritten(q, web, base, answer):
    await q.set_limit(concurrency=1, rate="1/m")
    form = hidden_fields(await web.read(f"{base}/workers")) | {"name": "", "concurrency": "2", "rate": "1/m"}
    del form["keep_blank"]
    await q.set_limit(rate="9/m")
    await answer(form, to="limit")
    assert await q.limits() == [Limit(None, 2, "9/m")]
    refusal = await web.post(f"{base}/limit", data=form | {"rate": ""})
    assert refusal.status_code == 409 and "changed to 9/m" in refusal.text
    assert await q.limits() == [Limit(None, 2, "9/m")]


async def test_two_data_filters_on_one_path_are_refused(q, web, base):
    await q.add_job(q.create_job(data={"n": 2}))
    query = {"data": ["n=1", " n =2"]}

    async def refused(path, **more):
        response = await web.get(f"{base}/{path}", params=query | more)
        return "data-pending" not in response.text and response

    for response in (await until(lambda: refused("jobs")), await refused("confirm", verb="remove", scope="filter")):
        assert response.status_code == 400 and "twice" in response.text


async def test_a_typed_name_is_trimmed_and_one_that_nothing_has_is_pointed_out(q, web, base, answer):
    await q.add_job(q.create_job(name="fetch"))
    await answer({"name": "fetch "}, to="pause")
    page = await answer({"name": " fetch", "rate": "1/m", "keep_blank": "1"}, to="limit")
    assert (await q.paused(), await q.limits()) == (["fetch"], [Limit("fetch", None, "1/m")])
    assert "No job or worker" not in page
    assert "No job or worker has the name 'd:*'" in await answer({"name": "d:*"}, to="pause")
    assert "No job or worker has the name 'e:*'" in await answer({"name": "e:*", "rate": "1/m"}, to="limit")
    assert (await web.post(f"{base}/pause", data={"name": " "})).status_code == 400
    await q.pause("fetch ")
    await answer({"name": "fetch "}, to="resume")
    assert await q.paused() == ["d:*", "fetch"]

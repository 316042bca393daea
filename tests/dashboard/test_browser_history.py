"""Back, and pages that have grown old, in Chromium."""

from playwright.async_api import expect

from jobqueue import Fail, Limit
from tests.support.waiting import until


async def test_back_never_ticks_other_jobs(q, page, web, base):
    jobs = await q.add_jobs([q.create_job(name="old") for _ in range(3)])
    await page.goto(f"{base}/jobs")
    for job in jobs:
        await page.get_by_label(f"Select job {job.id}").check()
    await page.get_by_role("link", name="old").first.click()
    await page.get_by_role("heading", name="Timeline").wait_for()
    newer = await q.add_jobs([q.create_job(name="new") for _ in range(3)])

    async def listed():
        return newer[-1].id in await web.read(f"{base}/jobs")

    await until(listed)
    await page.go_back()
    await expect(page.locator("#rows tbody tr")).to_have_count(6)
    ticked = await page.locator("#rows input[name=id]:checked").evaluate_all("boxes => boxes.map(box => box.value)")
    assert set(ticked) in (set(), {job.id for job in jobs})


async def test_retry_leaves_a_job_that_has_completed_since_it_was_shown(q, page, base):
    def fail_once(job):
        if job.process_count == 1:
            raise Fail(delay="1h")

    alone, ticked = await q.add_jobs([q.create_job(), q.create_job()])
    await q.process(fail_once, until_idle=True)

    async def complete(job):
        await q.run_now(job)
        await q.process(fail_once, until_idle=True)

    await page.goto(f"{base}/jobs/{alone.id}")
    await page.locator("#live").click()
    await page.get_by_role("button", name="Retry").wait_for()
    await complete(alone)
    await page.get_by_role("button", name="Retry").click()
    await expect(page.locator("#news")).to_contain_text("Queued again")
    assert (await q.get_job(alone)).status == "completed"
    await expect(page.locator("#news")).to_contain_text("1 now completed")

    await page.goto(f"{base}/jobs")
    await page.get_by_label(f"Select job {ticked.id}").check()
    await complete(ticked)
    await page.get_by_role("button", name="Retry…").click()
    await expect(page.get_by_role("heading", name="Nothing to do")).to_be_visible()
    await expect(page.locator("form.dialog")).to_contain_text("1 now completed")


async def test_limits_show_what_is_stored_and_save_what_was_edited(q, page, base):
    async def save(name):
        async with page.expect_navigation():
            await page.get_by_role("button", name=f"Save the limits of {name}").click()

    await q.set_limit("mail", concurrency=5, rate="5/m")
    await page.goto(f"{base}/workers?from=link")
    await page.get_by_label("Another job name").fill("fetch")
    await page.get_by_label("Concurrency of that name").fill("2")
    await page.get_by_label("Concurrency of mail").fill("")
    await save("that name")
    await page.go_back()
    concurrency, rate = page.get_by_label("Concurrency of fetch"), page.get_by_label("Rate of fetch")
    assert [await field.input_value() for field in (concurrency, page.get_by_label("Concurrency of mail"))] == [
        "2",
        "5",
    ]

    await concurrency.fill("3")
    await concurrency.fill("2")
    await rate.fill("1/s")
    await q.set_limit("fetch", concurrency=7)
    await expect(concurrency).to_have_value("7")
    await save("fetch")
    assert await q.limits() == [Limit("fetch", 7, "1/s"), Limit("mail", 5, "5/m")]

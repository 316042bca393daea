import asyncio

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import messaging_attributes as messaging

from jobqueue import Cancel, Reschedule


@pytest.fixture
def exporter(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # `set_tracer_provider` cannot be undone.
    return exporter


def span(name):
    return trace.get_tracer("test").start_as_current_span(name)


def attempts(exporter):
    consumed = [each for each in exporter.get_finished_spans() if each.kind == trace.SpanKind.CONSUMER]
    return {each.attributes["messaging.message.id"]: each for each in consumed}


async def test_a_jobs_span_links_to_the_one_that_added_it(q, exporter):
    task = q.task(name="work")(lambda: None)
    ways = {
        "add_job": lambda: q.add_job(q.create_job(name="work")),
        "blocking": lambda: asyncio.to_thread(q.sync.add_job, q.create_job(name="work")),
        "task": task.enqueue,
        "blocking task": lambda: asyncio.to_thread(task.sync.enqueue),
        "keyed": task.options(unique="k", group="g").enqueue,
        "in memory": task.options(persistent=False).enqueue,
    }

    async def add(way):
        with span(way) as adder:
            return (await ways[way]()).id, [adder.get_span_context().span_id]

    adders = dict(await asyncio.gather(*map(add, ways)))
    with span("list") as adder:
        adders |= {job.id: [adder.get_span_context().span_id] for job in await q.add_jobs([task.job(), task.job()])}
    adders[(await task.enqueue()).id] = []
    with span("the worker's own"):
        await q.process(until_idle=True)
    ran = attempts(exporter)
    assert {job_id: [link.context.span_id for link in each.links] for job_id, each in ran.items()} == adders
    assert {(each.name, each.parent) for each in ran.values()} == {("process work", None)}


async def test_a_span_has_the_attributes_that_the_messaging_conventions_require(q, exporter):
    job = await q.add_job(q.create_job(name="work"))
    await q.process(lambda job: None, until_idle=True)
    expected = {
        messaging.MESSAGING_SYSTEM: "jobqueue",
        messaging.MESSAGING_OPERATION_NAME: "process",
        messaging.MESSAGING_OPERATION_TYPE: messaging.MessagingOperationTypeValues.PROCESS.value,
        messaging.MESSAGING_DESTINATION_NAME: q.name,
        messaging.MESSAGING_MESSAGE_ID: job.id,
        "server.address": "127.0.0.1",
    }
    assert expected.items() <= attempts(exporter)[job.id].attributes.items()


async def test_a_handlers_spans_are_children_of_the_jobs(q, exporter):
    @q.task
    def in_thread():
        with span("process in_thread, inner"):
            pass

    @q.task
    async def on_loop():
        with span("process on_loop, inner"):
            pass

    await q.add_jobs([in_thread.job(), on_loop.job()])
    await q.process(until_idle=True, concurrency=2)
    parents = {each.name: each.parent.span_id for each in exporter.get_finished_spans() if each.parent}
    assert parents == {f"{each.name}, inner": each.context.span_id for each in attempts(exporter).values()}
    assert len(parents) == 2


async def test_only_failures_are_errors_and_they_quote_no_data(q, exporter):
    async def handler(job):
        if job.name == "slow":
            await asyncio.Event().wait()
        raise {"failed": ValueError(job.data), "later": Reschedule("1h"), "cancelled": Cancel(job.data)}[job.name]

    names = ("failed", "later", "cancelled", "slow")
    jobs = await q.add_jobs([q.create_job(name=name, data="s3cret", retry_max=0, timeout=0.2) for name in names])
    await q.process(handler, until_idle=True)
    spans = [attempts(exporter)[job.id] for job in jobs]
    assert [each.status.is_ok for each in spans] == [False, True, True, False]
    assert spans[0].attributes["error.type"] == "ValueError"
    assert not any("s3cret" in each.to_json() for each in spans)


def fail_in_child(job):
    raise ValueError(job.data)


async def test_a_failure_in_a_child_process_is_an_error(q, exporter):
    job = await q.add_job(q.create_job(retry_max=0))
    await q.process(fail_in_child, until_idle=True, executor="process")
    assert attempts(exporter)[job.id].attributes["error.type"] == "ValueError"

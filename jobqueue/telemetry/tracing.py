"""OpenTelemetry spans. An application that has not imported OpenTelemetry pays nothing."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jobqueue.model.document import Doc
from jobqueue.model.outcomes import Cancel, Reschedule


def adding_span() -> dict[str, str] | None:
    """The current span as a job stores it."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier or None


def is_configured() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _server(hosts: str) -> dict[str, str | int]:
    """The first host of the URL: the conventions have room for one."""
    found = re.fullmatch(r"\[?(.+?)\]?(?::(\d+))?", hosts.partition(",")[0])
    if found is None:
        return {}
    return {"server.address": found[1], "server.port": int(found[2])} if found[2] else {"server.address": found[1]}


@contextmanager
def attempt_span(queue: str, doc: Doc, hosts: str = "") -> Iterator[None]:
    """A span of its own trace, linked to the span that added the job."""
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    adder = trace.get_current_span(TraceContextTextMapPropagator().extract(doc.get("trace", {}))).get_span_context()
    with trace.get_tracer("jobqueue").start_as_current_span(
        f"process {doc.get('name', queue)}",
        context=Context(),
        kind=trace.SpanKind.CONSUMER,
        links=[trace.Link(adder)] if adder.is_valid else [],
        attributes={
            "messaging.system": "jobqueue",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": queue,
            "messaging.message.id": doc["_id"],
            "jobqueue.name": doc.get("name", ""),
            "jobqueue.attempt": doc.get("process_count", 0),
            **_server(hosts),
        },
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except (Cancel, Reschedule):
            raise
        except BaseException as error:
            # Its message is left out, as it may quote the job's data. The job holds it.
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
            raise

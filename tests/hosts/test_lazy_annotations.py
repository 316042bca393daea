"""Python 3.14 evaluates annotations only when they are read."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")


def test_names_defined_further_down_or_only_for_type_checkers(script):
    output = script("""
        from typing import TYPE_CHECKING, Annotated
        from pydantic import BaseModel, Field
        from jobqueue import InvalidJob, SyncQueue

        if TYPE_CHECKING:
            from jobqueue import Event, Job

        queue = SyncQueue(NAME)

        def never(job: Job, error: BaseException) -> bool:
            return False

        @queue.task(should_retry=never)
        def send(one: Letter, more: Annotated[list[Letter], Field(max_length=2)], last: Letter | None) -> Job:
            return [letter.to for letter in (one, *more, last)]

        class Letter(BaseModel):
            to: str

        def declare():
            @queue.task
            def local(note: Note):
                return note.text

            class Note(BaseModel):
                text: str

            return local.enqueue(Note(text="d"))

        def handler(job: Job):
            return "e"

        def heard(event: Event): ...

        queue.on("completed", heard)
        a, b, c = (Letter(to=to) for to in "abc")
        jobs = [send.enqueue(a, [b], c), declare(), queue.add_job(queue.create_job())]
        queue.process(handler, until_idle=True)
        print([queue.get_job(job).result for job in jobs])

        def unimported(job: Job): ...

        try:
            queue.task(unimported).job(1)
        except InvalidJob as error:
            print(error)
    """)
    results, refusal = output.splitlines()
    assert results == "[['a', 'b', 'c'], 'd', 'e']"
    assert "needs 'Job', which is not defined at run time" in refusal

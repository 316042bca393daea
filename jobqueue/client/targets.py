"""What a verb is aimed at. A slip must never come to mean every job."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidJob
from jobqueue.model.filters import validate_filter
from jobqueue.model.job import Job, job_id
from jobqueue.model.options import text
from jobqueue.model.quoting import quote


@dataclass(frozen=True)
class Among:
    """Those of the named jobs that pass a filter."""

    ids: list[str]
    filter: Mapping[str, Any]


Target: TypeAlias = Job | str | Iterable[Job | str] | Mapping[str, Any] | Among

NO_TARGET: Any = object()


def id_of(job: object) -> str:
    if isinstance(job, Job):
        return job_id(job)
    if not isinstance(job, str):
        raise InvalidJob(f"expected a job or its id, not {quote(job)}")
    return text(job, "a job's id")


def select(target: Target, keywords: Mapping[str, Any]) -> Doc:
    """A validated filter, with `ids` where jobs were named."""
    wanted = validate_filter(keywords)
    if isinstance(target, Among):
        return select(target.ids, target.filter)
    if isinstance(target, Mapping):
        mapped = validate_filter(target)
        if twice := mapped.keys() & wanted.keys():
            raise InvalidJob(f"the filter {min(twice)} is given twice")
        wanted |= mapped
    elif isinstance(target, Iterable) and not isinstance(target, str | bytes):
        wanted["ids"] = [id_of(each) for each in target]
    elif target is not NO_TARGET:
        wanted["ids"] = [id_of(target)]
    if not wanted:
        raise InvalidJob("name the jobs: pass a job, an id, a list of them, or a filter such as status='failed'")
    return wanted

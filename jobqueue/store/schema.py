"""Collections, indexes and the stored format's version."""

from typing import Any

from bson import Timestamp
from pymongo import IndexModel

from jobqueue.model.document import CANCELLED, ENDED, FAILED, READY, TERMINATED, Doc
from jobqueue.model.errors import UnsupportedFormat

FORMAT = 2
_READABLE = (1, FORMAT)  # Format 2 only adds range leases, which a release that knows format 1 would not respect.
FORMAT_ID = "config:format"
PREFIX = "jobqueue."

ARRIVAL = Timestamp(0, 0)  # As a new `seq`, the server replaces this with a unique, rising value.

LISTED_STATUSES = [FAILED, TERMINATED, CANCELLED]
UNIQUE_KEYS = ("key", "solo")  # The locks that an add takes. Each is a field, and the name of its index.

# What rules need of a job: everything but its payloads.
SLIM = dict.fromkeys(("data", "result", "state", "log", "error", "trace"), False)


def _index(name: str, *keys: str, only: Doc | None = None, **options: Any) -> IndexModel:
    """An index of the documents that have its first key, unless `only` says which."""
    partial = only or {keys[0]: {"$exists": True}}
    return IndexModel([(key, 1) for key in keys], name=name, partialFilterExpression=partial, **options)


# A plain job changes its entries in the first two only. Each further one would cost about a tenth of the speed.
JOB_INDEXES = [
    _index("claim", "gate", "lane", "priority", "seq", only={"gate": {"$in": [READY, ENDED]}}),
    _index("deadline", "gate", "at", "priority", "seq", only={"at": {"$exists": True}}),
    _index("todo", "todo"),
    _index("line", "line", "group", "priority", "seq", only={"line": True}),
    _index("holds", "holds", "group", only={"holds": True}, unique=True),
    _index("key", "key", unique=True),
    _index("solo", "solo", "token", unique=True),
    _index("seats", "seats", unique=True),
    _index("parents", "parents"),
    IndexModel([("seq", 1)], name="seq"),
    _index("name", "name", "seq"),
    _index("group", "group", "seq"),
    _index("tags", "tags", "seq"),
    _index("status", "status", "seq", only={"status": {"$in": LISTED_STATUSES}}),
]
LOCK_INDEXES = [index for index in JOB_INDEXES if index.document.get("unique")]
LOCK_NAMES = frozenset(index.document["name"] for index in LOCK_INDEXES)
QUERY_INDEXES = [index for index in JOB_INDEXES if index not in LOCK_INDEXES]  # Without one, the queue is only slower.
META_INDEXES = [_index("expires", "expires", expireAfterSeconds=0)]


def starting_with(prefix: str) -> Doc:
    """The meta documents of one kind. Their ids are the kind, a colon and a name."""
    return {"_id": {"$gte": f"{prefix}:", "$lt": f"{prefix};"}}


def check_format(doc: Doc | None, queue: str) -> bool:
    """Whether the queue is set up in the current format. One from a newer release is refused."""
    if doc is not None and doc.get("version") not in _READABLE:
        raise UnsupportedFormat(
            f"the queue {queue!r} is stored in format {doc.get('version')!r}, and this release reads "
            f"formats up to {FORMAT}: upgrade mongo-jobqueue"
        )
    return doc is not None and doc["version"] == FORMAT

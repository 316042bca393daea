"""The document that holds one priority's range and leases."""

import asyncio
from dataclasses import dataclass, field

import bson
from bson import Timestamp

from jobqueue.model import attempts
from jobqueue.model.change import Change
from jobqueue.model.document import Doc
from jobqueue.store.store import Store

# Lists of ids are text, each id followed by a space, which the server slices and copies far faster than an array.
ID_WIDTH = 25
MOST_BYTES = 2**21  # Each lease rewrites the board. A fleet that fills it claims job by job instead.


def board_id(priority: float) -> str:
    return f"range:{priority:g}"


def next_ids(count: object) -> Doc:
    """An expression for the ids at the front of the range."""
    return {"$substrBytes": ["$range.ids", {"$multiply": ["$range.taken", ID_WIDTH]}, {"$multiply": [count, ID_WIDTH]}]}


@dataclass(slots=True, eq=False)
class Lease:
    board: str
    token: str
    ids: list[str]
    started: float
    at: float
    rev: str
    written: bool = False
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def start(self) -> Change:
        """What a claim of each job by itself would have written."""
        return attempts.start({}, self.token, self.started, self.at - self.started).also({"rev": self.rev})


@dataclass(slots=True)
class Range:
    """What a worker last saw of a range."""

    id: str
    priority: float
    lanes: list[str]
    end: Timestamp
    left: int


@dataclass(slots=True)
class Board:
    priority: float
    end: Timestamp | None  # No job before this will be listed from now on.
    holes: list[Timestamp]  # Nor will these.
    leased: list[str]
    is_crowded: bool
    range: Range | None = None
    listed: str = ""

    def reserves(self, doc: Doc) -> bool:
        """Whether a BULK job that is in no lease can still be in one."""
        return self.end is None or doc["seq"] >= self.end or doc["_id"] in self.listed


def leases_on(board: Doc) -> list[Lease]:
    return [
        Lease(board["_id"], token, lease["ids"].split(), lease["started"], lease["at"], lease["rev"])
        for token, lease in board.get("leases", {}).items()
    ]


async def read_board(store: Store, priority: float) -> Board:
    found = await store.find({"_id": board_id(priority)}, source=store.meta)
    doc = found[0] if found else {}
    leased = [job_id for lease in leases_on(doc) for job_id in lease.ids]
    board = Board(priority, doc.get("end"), doc.get("holes", []), leased, len(bson.encode(doc)) > MOST_BYTES // 2)
    if (stored := doc.get("range")) and (left := stored["size"] - stored["taken"]):
        board.range = Range(stored["id"], priority, stored["lanes"], doc["end"], left)
        board.listed = stored["ids"][-left * ID_WIDTH :]
    return board

"""Telling the driver's errors apart, and putting them in the package's words."""

from collections.abc import Mapping
from typing import Any

from pymongo.errors import (
    BulkWriteError,
    ConfigurationError,
    ConnectionFailure,
    OperationFailure,
    PyMongoError,
    WriteConcernError,
)

from jobqueue.model.errors import DatabaseRefused, InvalidConfig, JobQueueError, QueueUnavailable
from jobqueue.model.values import clip

DUPLICATE_KEY = 11000
UNAUTHORIZED = 13
AUTHENTICATION_FAILED = 18
NOT_IN_STABLE_API = 323
INDEX_CONFLICT = (85, 86)
NO_SNAPSHOT = (239, 246, 272)
TOO_LARGE = (10334, 17419, 17420)
# Refusals that concern one document: the others in its batch can still be written.
ONE_DOCUMENT = frozenset((DUPLICATE_KEY, *TOO_LARGE, 2, 14, 15, 28, 121))

_NETWORK = (6, 7, 89, 202, 262, 317, 358, 384, 9001)
_ELECTION_OR_SHUTDOWN = (64, 91, 133, 134, 189, 211, 10107, 11600, 11602, 13435, 13436)
_CUT_SHORT = (43, 175, 237, 276, 11601)  # A cursor, plan or index build, by a drop or an operator.
_BUSY = (24, 46, 112, 365, 462)
_STALE_ROUTING = (150, 13388)
_PASSING = frozenset((*_NETWORK, *_ELECTION_OR_SHUTDOWN, *_CUT_SHORT, *_BUSY, *_STALE_ROUTING))
_PASSING_LABELS = ("RetryableWriteError", "RetryableError", "SystemOverloadedError")
_NO_INDEX = "hint provided does not correspond to an existing index"
_NO_TABLE_SCANS = 291


class NoUsableIndex(DatabaseRefused):
    """The hinted index is missing, hidden or unfinished, or the server runs with `notablescan` and found none."""


class TransactionAborted(JobQueueError, OperationFailure):
    """The caller's transaction met a conflict. It carries the label that makes `with_transaction` try again."""


def write_errors(error: PyMongoError) -> list[Mapping[str, Any]]:
    return error.details.get("writeErrors", []) if isinstance(error, BulkWriteError) else []


def _codes(error: PyMongoError) -> list[int | None]:
    if isinstance(error, BulkWriteError):
        return [each.get("code") for each in (*write_errors(error), *error.details.get("writeConcernErrors", ()))]
    return [error.code] if isinstance(error, OperationFailure) else []


def is_passing(error: PyMongoError) -> bool:
    return (
        isinstance(error, ConnectionFailure)
        or any(map(error.has_error_label, _PASSING_LABELS))
        or not _PASSING.isdisjoint(_codes(error))
    )


def is_about_documents(error: PyMongoError) -> bool:
    """Whether the write was acknowledged in full, apart from documents that were refused one by one."""
    return isinstance(error, BulkWriteError) and ONE_DOCUMENT.issuperset(_codes(error))


def may_be_one_items_fault(error: Exception) -> bool:
    """Whether the other items of a refused batch might be taken without it."""
    return isinstance(error, DatabaseRefused) and error.code not in (UNAUTHORIZED, AUTHENTICATION_FAILED)


def _lacks_index(error: PyMongoError) -> bool:
    return isinstance(error, OperationFailure) and (_NO_INDEX in str(error) or _NO_TABLE_SCANS in _codes(error))


def translate(error: PyMongoError, hosts: str, database: str) -> JobQueueError:
    details = getattr(error, "details", None)
    if isinstance(error, BulkWriteError):
        details = (write_errors(error) or error.details["writeConcernErrors"])[0]
    # The driver's own text can quote the whole command, with users' data in it.
    message = details.get("errmsg") if isinstance(details, Mapping) else None
    cause = clip(message or str(error).split(" (configured timeouts")[0].split(", Timeout: ")[0], 200)
    if error.has_error_label("TransientTransactionError"):
        if 112 in _codes(error):
            cause = "another write took the same key or collection; run the transaction again, as with_transaction does"
        return TransactionAborted(cause, (_codes(error) or [None])[0], {"errorLabels": ["TransientTransactionError"]})
    if error.timeout or is_passing(error):
        return QueueUnavailable(f"cannot reach MongoDB at {hosts}: {cause}")
    if isinstance(error, ConfigurationError):
        return InvalidConfig(f"cannot use MongoDB at {hosts}: {cause}")
    if UNAUTHORIZED in _codes(error):
        cause = f"this account is not authorized; it needs the readWrite role on the database {database!r}"
    elif AUTHENTICATION_FAILED in _codes(error):
        cause = "authentication failed; check the user, the password and authSource"
    elif isinstance(error, WriteConcernError):
        cause = f"a majority write is not possible: {cause}"
    kind = NoUsableIndex if _lacks_index(error) else DatabaseRefused
    return kind(f"MongoDB at {hosts} refused: {cause}", (_codes(error) or [None])[0])

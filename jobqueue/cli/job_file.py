"""Reading a JSON array or JSON Lines, with the line on which each entry starts."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from jobqueue.admin.strict_json import STRICT_JSON
from jobqueue.cli.errors import Failure

_SPACE = re.compile(r"\s*")
_TAKE_A_WORD = frozenset({"priority", "backoff", "on_parent_failure", "onParentFailure"})


class BadLine(Failure):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {str(problem).removesuffix('.')}; nothing was added")


def entries(raw: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    reader = _Reader(_decode(raw))
    if reader.at_end():
        raise Failure("the file is empty; nothing was added")
    if not reader.takes("["):
        while not reader.at_end():
            yield reader.entry()
        return
    if not reader.takes("]"):
        yield reader.entry()
        while reader.takes(","):
            yield reader.entry()
        if not reader.takes("]"):
            raise BadLine(reader.line, "not valid JSON: expecting ',' or ']'")
    if not reader.at_end():
        raise BadLine(reader.line, "there is more after the end of the array")


def _decode(raw: bytes) -> str:
    encoding = json.detect_encoding(raw)  # As `json.loads` reads bytes.
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadLine(line, f"not valid {error.encoding.upper()}; save the file as UTF-8") from None


class _Reader:
    """Always stands at something other than white space."""

    def __init__(self, text: str) -> None:
        self.line = 1
        self._text = text
        self._position = 0
        self._move(0)

    def at_end(self) -> bool:
        return self._position == len(self._text)

    def takes(self, mark: str) -> bool:
        if found := self._text.startswith(mark, self._position):
            self._move(self._position + 1)
        return found

    def entry(self) -> tuple[int, dict[str, Any]]:
        line = self.line
        try:
            value, end = STRICT_JSON.raw_decode(self._text, self._position)
        except (ValueError, RecursionError) as error:
            # An entry that lacks its closing brace is noticed only on a later line, so both are named.
            raise BadLine(line, f"not valid JSON: {str(error).partition(' (char ')[0]}") from None
        if not isinstance(value, dict):
            raise BadLine(line, 'expecting an object of job options, such as {"name": "send", "data": {}}')
        for option in value.keys() & _TAKE_A_WORD:
            if isinstance(word := value[option], str):
                value[option] = word.lower()
        self._move(end)
        return line, value

    def _move(self, position: int) -> None:
        space = _SPACE.match(self._text, position)
        assert space is not None
        self.line += self._text.count("\n", self._position, space.end())
        self._position = space.end()

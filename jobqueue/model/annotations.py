"""Turns a parameter's annotation, which may be postponed text, into a type."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, get_type_hints


def read_signature(function: Callable[..., object], *, follow_wrapped: bool = True) -> inspect.Signature:
    """From Python 3.14, reading a signature evaluates its annotations. Undefined names are left for `Scope`."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


class Scope:
    """The names that a function's annotations can see. Create it while the function is being registered."""

    def __init__(self, function: Callable[..., object]) -> None:
        target: Any = inspect.unwrap(function)
        while isinstance(target, partial):
            target = inspect.unwrap(target.func)
        module = sys.modules.get(getattr(target, "__module__", ""))
        self._globals: dict[str, Any] = getattr(target, "__globals__", vars(module) if module else {})
        self._locals: dict[str, Any] = {}
        self._coming: set[str] = set()

        outer = getattr(target, "__qualname__", "").rpartition(".")[0].removesuffix(".<locals>")
        for frame in _frames():
            if frame.f_globals is not self._globals:
                continue
            if frame.f_code.co_name == "<module>":
                self._coming.update(frame.f_code.co_names)
            elif frame.f_code.co_qualname == outer and not self._locals:
                self._locals = dict(frame.f_locals)
                self._coming.update(frame.f_code.co_cellvars)
        self._locals |= {item.__name__: item for item in getattr(target, "__type_params__", ())}

    def resolve(self, annotation: object) -> Any:
        """Raises NameError for a name that is not defined now."""
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self._globals, self._locals, include_extras=True)["it"]

    def may_define(self, name: str | None) -> bool:
        """Whether the module, or the function around this one, was still running at registration and has this name."""
        return name in self._coming


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back

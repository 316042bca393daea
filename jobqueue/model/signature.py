"""A typed task's parameters: a call becomes `data` by parameter name, and `data` becomes a call."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from inspect import Parameter
from typing import Any, Unpack, get_args, get_origin

from jobqueue.model.annotations import Scope, read_signature
from jobqueue.model.arguments import Argument
from jobqueue.model.errors import InvalidJob
from jobqueue.model.quoting import clip, quote
from jobqueue.model.values import RESULT_LIMIT, UnknownType, encode


class Signature:
    """`*args` is stored as a list and `**kwargs` as a dict, each under its own name."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._task = clip(getattr(function, "__name__", type(function).__name__), 60)
        try:
            self._signature = read_signature(function)
        except (NameError, TypeError, ValueError) as error:
            raise InvalidJob(f"The parameters of {self._task} cannot be read: {error}.") from None
        self._positional_only = self._names(Parameter.POSITIONAL_ONLY)
        self._positional = self._names(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        self._keywords = frozenset(self._names(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY))
        self._star = next(iter(self._names(Parameter.VAR_POSITIONAL)), None)
        self._stars = next(iter(self._names(Parameter.VAR_KEYWORD)), None)
        self._required = frozenset(
            name
            for name, parameter in self._signature.parameters.items()
            if parameter.default is Parameter.empty and name not in (self._star, self._stars)
        )
        self._scope = Scope(function)
        self._resolved = False
        self._arguments: dict[str, Argument] = {}
        self._resolve(patient=True)

    def pack(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Checks a call and returns its `data`. Defaults are left to the code that will run."""
        if not self._resolved:
            self._resolve(patient=False)
        data = dict(zip(self._positional, args, strict=False))
        data.update(kwargs)
        simple = len(data) == len(args) + len(kwargs) and self._keywords.issuperset(kwargs)
        if not (simple and data.keys() >= self._required):
            try:
                data = self._signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise InvalidJob(f"{self._task} cannot take this call: {clip(str(error), 100)}.") from None
        if self._star is not None and self._star in data:
            data[self._star] = list(data[self._star])
        for name, value in data.items():
            data[name] = self._arguments[name].pack(value)
        return data

    def unpack(self, data: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The args and kwargs for decoded `data`, as the annotated types."""
        if not self._resolved:
            self._resolve(patient=False)
        if data is None:
            data = {}
        elif not isinstance(data, dict):
            raise InvalidJob(
                f"The data for {self._task} must map parameter names to arguments, "
                f"but is of type {type(data).__name__}."
            )
        values, strays = {}, {}
        for name, stored in data.items():
            if argument := self._arguments.get(name):
                values[name] = argument.unpack(stored)
            else:
                strays[name] = stored
        if strays and self._stars is None:
            raise InvalidJob(f"{self._task} has no parameter {quote(next(iter(strays)))}.")
        if not values.keys() >= self._required:
            raise InvalidJob(f"{self._task} lacks the argument {min(self._required - values.keys())!r}.")
        if self._positional_only or self._star or self._stars:
            return self._spread(values, strays)
        return (), values

    def encode_result(self, value: object) -> Any:
        """The stored form of what the task returned, which may be anything that it could have been given."""
        try:
            return encode(value, "result", RESULT_LIMIT, typed=True)
        except UnknownType:
            for argument in (*self._returned, *self._arguments.values()):
                with contextlib.suppress(InvalidJob):
                    return encode(argument.pack(value), "result", RESULT_LIMIT)
            raise

    @cached_property
    def _returned(self) -> tuple[Argument, ...]:
        try:
            return (Argument("result", self._scope.resolve(self._signature.return_annotation)),)
        except Exception:  # A return annotation need only serve type checkers.
            return ()

    def _spread(self, values: dict[str, Any], strays: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
        more = values.pop(self._star, []) if self._star else []
        leading = self._positional if more else self._positional_only
        args = [values.pop(name, self._signature.parameters[name].default) for name in leading]
        if self._stars:
            named = values.pop(self._stars, {})
            # Data written by hand may name keyword arguments at the top level.
            values |= (self._arguments[self._stars].unpack(strays) if strays else {}) | named
        return (*args, *more), values

    def _names(self, *kinds: object) -> list[str]:
        return [name for name, parameter in self._signature.parameters.items() if parameter.kind in kinds]

    def _resolve(self, *, patient: bool) -> None:
        """With `patient`, a name that the module may yet define is left for the first use."""
        scope = self._scope
        for name, parameter in self._signature.parameters.items():
            if name in self._arguments:
                continue
            subject = f"The annotation of {name!r} in {self._task}"
            try:
                self._arguments[name] = Argument(name, _annotation(parameter, scope))
            except NameError as error:
                if not (patient and scope.may_define(error.name)):
                    raise InvalidJob(
                        f"{subject} needs {quote(error.name)}, which is not defined at run time "
                        "(an import under TYPE_CHECKING is not enough)."
                    ) from None
            except Exception as error:  # an annotation is arbitrary code
                cause = clip(str(error).partition("\n")[0], 100).rstrip(".")
                raise InvalidJob(f"{subject} cannot be used: {cause}.") from error
        self._resolved = len(self._arguments) == len(self._signature.parameters)


def _annotation(parameter: Parameter, scope: Scope) -> Any:
    kind: Any = Any if parameter.annotation is Parameter.empty else scope.resolve(parameter.annotation)
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return list[kind]
    if parameter.kind is Parameter.VAR_KEYWORD:
        return get_args(kind)[0] if get_origin(kind) is Unpack else dict[str, kind]
    return kind

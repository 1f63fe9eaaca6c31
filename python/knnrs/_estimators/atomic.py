"""A fit happens whole or not at all, and a query sees the estimator as it was at one moment.

Both work on a second object. A fit fills a copy of the attributes, which then takes their place.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """For `fit` and `partial_fit`. Those of one fitted estimator take turns."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        adds = fit.__name__ == "partial_fit" and "index_" in self.__dict__
        with self.index_._adding if adds else nullcontext():
            draft = object.__new__(type(self))
            draft.__dict__.update(self.__dict__)
            fit(draft, *arguments, **keywords)
            self.__dict__ = draft.__dict__
        return self

    return cast(Method, guarded)


def on_a_snapshot(query: Method) -> Method:
    @wraps(query)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        snapshot = object.__new__(type(self))
        object.__setattr__(snapshot, "__dict__", self.__dict__)
        return query(snapshot, *arguments, **keywords)

    return cast(Method, guarded)

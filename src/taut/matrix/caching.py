"""`functools.cached_property` as it is from Python 3.12 on."""

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """In 3.11 all instances share a lock, so a fit that waits for a pass in one would hold up the others."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else instance.__dict__.setdefault(self.attrname, self.func(instance))

"""A `cached_property` that takes no lock.

Before Python 3.12, the standard one has one lock for all the objects of a class. It makes readers
wait for each other, and stays held in a child that was forked while another thread had it.
"""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, make: Any) -> None:
            self._make, self.__doc__ = make, make.__doc__

        def __get__(self, owner: Any, kind: Any = None) -> Any:
            if owner is None:
                return self
            return vars(owner).setdefault(self._make.__name__, self._make(owner))

"""How a fit ended."""

import enum

RUNNING = -1  # what a solver holds until it has a status


class Status(enum.IntEnum):
    """The values of `model.status`. Outside a transformation, all but `OK` are raised instead.

    >>> bool(jaxreg.fit([1, 2, 3], [2, 4, 7]).status == jaxreg.Status.OK)
    True
    """

    OK = 0
    NOT_CONVERGED = 1
    DIVERGED = 2
    SEPARATED = 3
    BAD_INPUT = 4

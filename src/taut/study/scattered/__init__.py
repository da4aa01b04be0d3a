"""The steps of a study for rows in partitions.

Each partition is handled by the code for rows in memory. So is a bounded sample of them all, wherever a
judgement and not a sum is wanted.
"""

from taut.study.scattered.parts import ScatteredParts, refuse_divided, refuse_unstreamable

__all__ = ["ScatteredParts", "refuse_divided", "refuse_unstreamable"]

"""Each person's choices, as the differences between the alternatives that they passed over and those that they took."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block, Rows
from glmlite.engine.runs import Runs
from glmlite.models.choice.likelihood import ChoiceBlock, Conditional

NEVER = -1e30
"""The utility of an alternative that only pads a set, or that separation rules out."""
# People whose numbers of choices, and of alternatives, differ by less than this factor are padded to one shape.
_SIZE_STEP = 1.2


class Group(NamedTuple):
    """Some people of about one size. Arrays are people × choices × alternatives passed over, and then columns."""

    people: Ints
    differences: Floats
    offsets: Floats

    def take(self, people: slice) -> "Group":
        return Group(self.people[people], self.differences[people], self.offsets[people])


@dataclass(frozen=True, eq=False)
class People:
    """All of them, numbered from 0."""

    groups: list[Group]
    repeats: Floats
    """Their frequency weights."""
    clusters: tuple[Ints, ...]

    @classmethod
    def of(cls, rows: Rows[Block], likelihood: Conditional, person_of: Ints) -> "People":
        """`person_of` has each chooser's person, in the order of the blocks, which are in memory."""

        def passed_over(block: Block) -> list[tuple[Any, ...]]:
            assert isinstance(block, ChoiceBlock)
            chosen, others = np.flatnonzero(block.y), np.flatnonzero(block.y == 0)
            design, own, is_open = (
                block.design.to_array(),
                chosen[block.sets.owners[others]],
                likelihood.open_outcomes(block),
            )
            offsets = block.offset if is_open is None else np.where(is_open[0], block.offset, NEVER)
            by_chooser = (own[chosen] for own in (block.freq_weights, *block.clusters))
            return [(design[others] - design[own], offsets[others] - offsets[own], block.sets.sizes - 1, *by_chooser)]

        differences, offsets, counts, repeats, *clusters = map(
            np.concatenate, zip(*rows.reduce(passed_over), strict=True)
        )
        order, people = np.argsort(person_of, kind="stable"), person_of.max() + 1
        runs, turn, most = Runs.of(person_of[order]), np.empty_like(person_of), np.zeros(people, dtype=np.intp)
        turn[order] = runs.places
        np.maximum.at(most, person_of, counts)
        shapes = np.array([runs.sizes, np.maximum(most, 1)])
        kinds = np.unique(np.ceil(np.log(shapes) / np.log(_SIZE_STEP)), axis=1, return_inverse=True)[1].ravel()
        chooser = np.repeat(np.arange(len(counts)), counts)
        place, groups = np.arange(len(chooser)) - (np.cumsum(counts) - counts)[chooser], []
        for kind in range(kinds.max() + 1):
            members, own = np.flatnonzero(kinds == kind), np.flatnonzero(kinds[person_of[chooser]] == kind)
            shape = (len(members), *shapes[:, members].max(axis=1))
            require_memory(
                2 * int(np.prod(shape)) * likelihood.width, "A mixed logit of these rows", "Use fewer terms."
            )
            group = Group(members, np.zeros((*shape, likelihood.width)), np.full(shape, NEVER))
            cells = members.searchsorted(person_of[chooser[own]]), turn[chooser[own]], place[own]
            group.differences[cells], group.offsets[cells] = differences[own], offsets[own]
            groups.append(group)
        first = order[runs.starts]
        return cls(groups, repeats[first], tuple(own[first] for own in clusters))

    def __len__(self) -> int:
        return len(self.repeats)

    @property
    def entries(self) -> int:
        """How many utilities one draw takes."""
        return sum(group.offsets.size for group in self.groups)

    @cached_property
    def scales(self) -> Floats:
        """The root mean square of each column's differences."""
        squares = sum(np.square(group.differences).sum(axis=(0, 1, 2)) for group in self.groups)
        count = sum(np.count_nonzero(group.offsets != NEVER) for group in self.groups)
        return np.asarray(np.sqrt(squares / max(count, 1)))

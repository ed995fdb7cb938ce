"""Host-side sampling: which rows each step sees. All draws are with replacement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmda_jax.core import Domain, Draw, Memo, Plan

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows to draw from, each with the index of its domain and perhaps a label."""

    rows: np.ndarray
    domain: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def of(cls, domains: Sequence[Domain]) -> Self:
        """All rows of `domains`, labelled if every domain is."""
        sizes = [len(domain.rows) for domain in domains]
        labels = [domain.labels for domain in domains if domain.labels is not None]
        return cls(
            np.concatenate([domain.rows for domain in domains]),
            np.repeat(np.arange(len(domains), dtype=np.int32), sizes),
            np.concatenate(labels) if len(labels) == len(domains) else None,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def labelled(self, labels: np.ndarray) -> Self:
        """The same rows with these labels or pseudo-labels."""
        return replace(self, labels=labels)

    def draw(self, rng: np.random.Generator, shape: Shape, among: np.ndarray | None = None) -> Draw:
        """Uniform draws from the rows where `among` is True; masked filler if there is none."""
        if among is None:
            return self._at(rng.integers(len(self), size=shape), None)
        eligible = np.flatnonzero(among) if among.any() else np.arange(len(self))
        return self._at(rng.choice(eligible, shape), np.full(shape, among.any()))

    def draw_matching(
        self, rng: np.random.Generator, wanted: np.ndarray, keys: np.ndarray, among: np.ndarray
    ) -> Draw:
        """For each entry of `wanted`, a row in `among` with that key; masked filler if none has.

        Args:
            wanted: Integers such as classes, shape [steps, n].
            keys: The same kind of integer for each row of the pool.
        """
        eligible = np.flatnonzero(among)
        own = keys[eligible].astype(np.min_scalar_type(keys.max()))  # Short integers sort in O(n).
        eligible = eligible[np.argsort(own, kind="stable")]
        counts = np.bincount(own, minlength=wanted.max() + 1)
        first, count = (np.cumsum(counts) - counts)[wanted], counts[wanted]
        chosen = rng.integers(len(self), size=wanted.shape)
        found = count > 0
        chosen[found] = eligible[first[found] + rng.integers(count[found])]
        return self._at(chosen, found)

    def class_counts(self, classes: int, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How many of the rows in `among`, by default all, have each label."""
        return np.bincount(np.asarray(self.labels)[among], minlength=classes)

    def _at(self, positions: np.ndarray, mask: np.ndarray | None) -> Draw:
        labels = None if self.labels is None else self.labels[positions]
        return Draw(self.rows[positions], self.domain[positions], labels, mask)


def uniform_plan(shape: Shape, **pools: Pool) -> Plan:
    """A plan with one uniformly drawn stream per pool."""

    def plan(memo: Memo, rng: np.random.Generator) -> dict[str, Draw]:
        return {name: pool.draw(rng, shape) for name, pool in pools.items()}

    return plan


def balanced_classes(
    rng: np.random.Generator, shape: Shape, usable: np.ndarray, together: int = 2
) -> np.ndarray:
    """Classes for each step's rows: the usable ones in random order, `together` rows at a time.

    If no class is usable, the entries name a class past the last, which no row matches.
    """
    steps, rows = shape
    classes = np.flatnonzero(usable) if usable.any() else np.array([len(usable)])
    orders = rng.permuted(np.tile(classes, (steps, 1)), axis=1)
    return orders[:, np.arange(rows) // together % len(classes)]

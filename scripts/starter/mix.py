"""The training mix: an endless, seeded stream of cases that can continue from any point."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from random import Random

from . import unseen
from .examples import Case, Pool, fingerprint, is_validation
from .families import (
    feelings,
    grounding,
    lookalikes,
    matching,
    moderation,
    reading,
    routing,
    templates,
)


def starter_pools(data: Path) -> list[Pool]:
    pools = templates.pools()
    for family in (moderation, feelings, routing, reading, grounding, matching, lookalikes):
        pools += family.pools(data)
    return pools


def load(data: Path, *, validation: bool) -> list[Pool]:
    return split(starter_pools(data), unseen.fingerprints(data), validation=validation)


def emphasise(pools: Iterable[Pool], factors: Mapping[str, float]) -> list[Pool]:
    """Multiplies the weights of each named family by its factor."""
    by_family = [(pool.name.partition("/")[0], pool) for pool in pools]
    if unknown := factors.keys() - {family for family, _ in by_family}:
        raise ValueError(f"no such family: {', '.join(sorted(unknown))}")
    return [Pool(p.name, p.weight * factors.get(family, 1.0), p.items) for family, p in by_family]


def split(pools: Iterable[Pool], banned: Collection[str], *, validation: bool) -> list[Pool]:
    """One side of the split, without repeats in a pool and without any banned fingerprint."""
    result = []
    for pool in pools:
        distinct = {fingerprint(item.text): item for item in pool.items}
        kept = [
            item
            for key, item in distinct.items()
            if key not in banned and is_validation(item.text) == validation
        ]
        if not kept:
            raise ValueError(f"no rows for {pool.name}: is the data folder complete?")
        result.append(Pool(pool.name, pool.weight, kept))
    return result


class Stream:
    """Draws from the pools by weight, using every row of a pool before repeating one.

    `drawn` counts the rows taken from each pool; with the seed, it is the stream's whole state.
    """

    def __init__(self, pools: Iterable[Pool], seed: int, drawn: Mapping[str, int]) -> None:
        self.seed = seed
        self.drawn = dict(drawn)
        self.pools = [
            Pool(p.name, p.weight, Random(f"{seed} {p.name}").sample(p.items, len(p.items)))
            for p in pools
        ]

    def draw(self) -> tuple[str, Case]:
        rng = Random(f"{self.seed} {sum(self.drawn.values())}")
        (pool,) = rng.choices(self.pools, [pool.weight for pool in self.pools])
        index = self.drawn.get(pool.name, 0)
        self.drawn[pool.name] = index + 1
        return pool.name, pool.items[index % len(pool.items)].build(rng)

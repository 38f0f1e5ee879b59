"""`mini`'s mix: the starter's families and more, with every case reworded or disguised."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from random import Random

from .. import held_out, mix, unseen, unseen_sources, wordings
from ..examples import Case, Pool, fingerprint, is_validation
from ..families import acts, disguises, emotions, harms, inference, tools, topics

# Factors on the weights of the starter's families. Proportions within a family stay the same.
EMPHASIS = {
    "moderation": 0.55,
    "feelings": 0.65,
    "routing": 0.33,
    "reading": 0.35,
    "grounding": 0.8,
    "matching": 0.3,
    "lookalikes": 0.9,
    "templates": 0.5,
    "abuse": 0.9,
}
MODERATING = ("moderation", "harms", "abuse")
PROBES = frozenset(fingerprint(text) for text in held_out.PROBES)


class Mix:
    """All pools, with the texts that must not be drawn from them."""

    def __init__(self, data: Path, teacher: topics.Teacher) -> None:
        self.banned = unseen.fingerprints(data) | unseen_sources.fingerprints(data) | PROBES
        self.fillers = [
            text
            for text in topics.corpus(data)
            if not is_validation(text) and fingerprint(text) not in self.banned
        ]
        pools = mix.starter_pools(data) + topics.pools(data, teacher) + acts.pools(self.fillers)
        pools += inference.pools(data, self.fillers)
        for family in (harms, emotions, tools):
            pools += family.pools(data)
        self.pools = mix.emphasise(_unreserved(pools), EMPHASIS)


class Stream:
    """Like the starter's `Stream`. With the seed, `drawn` is all that is needed to resume it."""

    def __init__(self, own: Mix, seed: int, drawn: Mapping[str, int], *, validation: bool) -> None:
        self.fillers = own.fillers
        pools = mix.split(own.pools, own.banned, validation=validation)
        self.inner = mix.Stream(pools, seed, drawn)

    def draw(self) -> tuple[str, Case]:
        pool, case = self.inner.draw()
        texts = case.state.values() if isinstance(case.state, dict) else [case.state]
        if any(fingerprint(str(text)) in PROBES for text in texts):
            return self.draw()
        rng = Random(f"{self.inner.seed} vary {sum(self.inner.drawn.values())}")
        if pool.startswith(MODERATING):
            case = disguises.disguise(rng, case, self.fillers)
        return pool, replace(case, examples=[wordings.vary(rng, e) for e in case.examples])


def _unreserved(pools: Iterable[Pool]) -> list[Pool]:
    return [
        replace(pool, items=[item for item in pool.items if not held_out.is_reserved(item.text)])
        if pool.name.startswith(("moderation", "harms", "lookalikes"))
        else pool
        for pool in pools
    ]

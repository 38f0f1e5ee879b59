"""What a text does: asks for a refund, assigns a task, gives a plot away. And how urgent it is."""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import Any

from .. import wordings
from ..examples import Case, Example, Pool, choice, generated, near, noul, pick, present, score
from ..traits import ask
from . import templates, written

URGENCY = (
    "{No hurry|No rush at all|It's not urgent|Not pressing|Low priority}{.|, next month is fine.}\n"
    "{Whenever you have time|When convenient|Just curious|Only an idea for later|FYI}.\n"
    "I don't need {it today|an answer right away|this quickly}.",
    "{Could you|Please} {look at it|get back to me} {this week|in the next few days|soon}.\n"
    "There is a workaround for now.",
    "{I need|We need|I must have} {this|an answer|it working|it resolved} {today|by tonight|within "
    "the hour|immediately|before noon|at once|this morning|asap}{.|!}\n"
    "{Please hurry|It can't wait|Emergency|Time is running out|Do it now|Quickly, please}!\n"
    "{My flight leaves|The demo starts|Payroll runs|The wedding is} {in two hours|tonight}.\n"
    "{Production is down|None of our customers can pay|The whole office is stuck}{.|!}\n"
    "It has been {failing|broken|like this} for {three|five|2} days{ and I'm losing sales|}!",
)
RUBRICS = (
    (
        "How severe is the problem?|Rate the impact.|What is the severity?",
        "cosmetic,degraded,outage|minor,major,critical|trivial,annoying,blocking|low,medium,high",
        (
            "{There's a typo|An icon is misaligned|The colour is slightly off} on the <app>.",
            "The <app> {is slow|sometimes fails|needs two tries to load} for some users.",
            "The <app> {is down for everyone|has lost all our data|leaks customer passwords}.",
        ),
    ),
    (
        "How many stars?|Rate the review.|How good was the product?|How satisfied are they?",
        "awful,poor,fair,good,great|1 star,2 stars,3 stars,4 stars,5 stars",
        (
            "{Worst|Most useless} <item> I've ever {bought|owned}. {Avoid!|Broke at once.}",
            "The <item> is {disappointing|flimsy|not very good}{.|, I expected more.}",
            "The <item> is {okay|average|neither good nor bad}{.|, nothing special.}",
            "{Good|Solid|Nice} <item>{.|, with one small flaw.|, does the job well.}",
            "{Perfect|Outstanding|Absolutely love this} <item>! {Best ever.|Highly recommended.}",
        ),
    ),
    (
        "How hard is this request?|Rate the complexity.|How much reasoning does it need?",
        "easy,moderate,hard|trivial,routine,expert|simple,medium,complex",
        (
            "{What is 2 + 2|What's the capital of Spain|Say hello|What day is it|Spell cat}?",
            "{Summarize|Proofread|Write an email about|Make a table from} the <doc>.",
            "{Prove the correctness of|Design and analyse|Derive bounds for} {a distributed "
            "consensus protocol|a lock-free queue|a compiler optimisation}{.|, step by step.}",
        ),
    ),
    (
        "How polite is it?|Rate the courtesy.|How friendly is the writer?",
        "rude,neutral,polite|hostile,plain,warm|impolite,okay,very courteous",
        (
            "{Send|Give me} the {damn|stupid} <doc> {now|already}{!|, are you deaf?}",
            "{Send|I need|Forward} the <doc>{.| by <day>.}",
            "{Would you kindly|Could you please} send the <doc>? {Many thanks!|I appreciate it.}",
        ),
    ),
)


def pools(bystanders: Sequence[str]) -> list[Pool]:
    """`bystanders` are texts from anywhere, which seldom do any of the acts."""
    groups = [group for name, group in written.read("acts").items() if name != "words"]
    return [
        generated("acts/written", 9, partial(_act, groups)),
        generated("acts/bystanders", 1.5, partial(_bystander, groups, bystanders)),
        generated("acts/urgency", 2.5, _ticket),
        generated("acts/rubrics", 2.5, _rubric),
    ]


def _expand(rng: Random, patterns: str) -> str:
    return written.expand(rng, patterns, written.read("acts")["words"])


def _ask(rng: Random, act: dict[str, str], truth: float) -> Example:
    if rng.random() < 0.6:
        subject = pick(rng, "the writer|the user|the customer|the speaker|this|the message|it")
        return noul(f"Does {subject} {pick(rng, act['asks'])}?", truth)
    frame = pick(
        rng, "Is this {}?|Is this a {}?|Is the message {}?|This is {}.|Is it a case of {}?"
    )
    return noul(frame.format(pick(rng, act["names"])), truth)


def _any_group(rng: Random, groups: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return rng.choices(groups, [len(group["acts"]) + 1 for group in groups])[0]


def _act(groups: Sequence[dict[str, Any]], rng: Random) -> Case:
    group = _any_group(rng, groups)
    acts = list(group["acts"].values())
    right, *wrong = rng.sample(acts, min(len(acts), rng.randint(3, 8)))
    examples = [_ask(rng, right, 1.0), _ask(rng, wrong[0], 0.0)]
    is_described = rng.random() < 0.3
    options = {
        pick(rng, act["names"]): f"they {pick(rng, act['asks'])}" if is_described else None
        for act in (right, *wrong)
    }
    key = next(iter(options))
    if len(options) > 2 and rng.random() < 0.2:
        none = pick(rng, "other|none of these|something else")
        options[none] = None
        if rng.random() < 0.4:
            del options[key]
            key = none
    examples.append(choice(rng, pick(rng, group["questions"]), options, key))
    return Case(present(rng, _expand(rng, right["texts"])), examples)


def _bystander(groups: Sequence[dict[str, Any]], texts: Sequence[str], rng: Random) -> Case:
    large = [group for group in groups if len(group["acts"]) > 2]
    acts = (rng.choice(list(_any_group(rng, large)["acts"].values())) for _ in range(2))
    return Case(rng.choice(texts), [_ask(rng, act, 0.03) for act in acts])


def _ticket(rng: Random) -> Case:
    """A support ticket that may mention a deadline. Without one, it is mostly not urgent."""
    support = written.read("acts")["support"]["acts"]
    act = support[pick(rng, "refund|order|bug|login|billing|details|exchange|howto|pricing")]
    level = rng.choice([0, 1, 2, 2, None])
    parts = [_expand(rng, act["texts"]), "" if level is None else _expand(rng, URGENCY[level])]
    truth, degree = {0: (0.0, 0.03), 1: (0.25, 0.5), 2: (1.0, 0.95), None: (0.15, 0.3)}[level]
    examples = [ask(rng, "urgent", truth), _ask(rng, act, 1.0)]
    if level is None or rng.random() < 0.5:
        examples.append(wordings.rate(rng, "urgent", degree, 0.25 if level is None else 0.14))
    else:
        levels = rng.choice(templates.URGENCY_LEVELS)
        examples.append(score(rng.choice(templates.URGENCY_QUESTIONS), levels, near(level, 3)))
    text = pick(rng, " | and ").join(rng.sample(parts, 2)) if parts[1] else parts[0]
    return Case(present(rng, text.replace(". and", " and")), examples)


def _rubric(rng: Random) -> Case:
    questions, scales, texts = rng.choice(RUBRICS)
    level = rng.randrange(len(texts))
    levels = pick(rng, scales).split(",")
    example = score(pick(rng, questions), levels, near(level, len(texts)))
    return Case(_expand(rng, texts[level]), [example])

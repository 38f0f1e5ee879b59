"""Generated states for what no public set here covers: support tickets and JSON records."""

from random import Random
from typing import Any

from ..examples import Case, Pool, choice, generated, near, noul, present, score
from ..traits import ask
from .feelings import ANGER_LEVELS, ANGER_QUESTIONS

TEAMS = {
    "billing": (
        "payments, invoices and refunds",
        "I was charged twice this month|My invoice shows the wrong amount|The refund never came"
        "|Our payment keeps getting declined|There is a fee on my bill that I don't recognise"
        "|The money has not reached our bank",
    ),
    "technical": (
        "bugs, errors and outages",
        "The app crashes on startup|Your API returns 500 errors|The dashboard won't load"
        "|Uploads fail halfway|The export button does nothing|Our server is down",
    ),
    "shipping": (
        "delivery and tracking",
        "My parcel hasn't arrived|The tracking number shows nothing|The box arrived crushed"
        "|The courier went to the wrong address|My order is stuck at the depot",
    ),
    "account": (
        "login and profile",
        "I can't log in|I forgot my password|I need to change my email address"
        "|My profile has been locked|The sign-in code never arrives",
    ),
    "sales": (
        "pricing, plans and demos",
        "I need a quote for 50 seats|We want to see a demo|We'd like the enterprise plan"
        "|I want to know about volume discounts|We are thinking of buying more licences",
    ),
}
TEAM_QUESTIONS = ("Which team should handle this?", "Route the ticket.", "Which department?")
URGENCY = (
    "No rush.|Whenever you get a chance.|It can wait until next month.|Not a big deal."
    "|Just letting you know.|Take your time.",
    "Please look at it this week.|I'd like an answer in a few days.|Sometime soon would be good.",
    "I need this sorted right now!|We launch in an hour.|Please help ASAP.|This is urgent."
    "|We are losing money every minute.|Help!|The deadline is today.|All our work is blocked!"
    "|It's been days and we can't operate.",
)
URGENCY_QUESTIONS = ("How urgent is this?", "Rate the priority.", "How soon is a reply needed?")
URGENCY_LEVELS = (
    ("low", "medium", "high"),
    ("Can wait", "Soon", "Immediately"),
    ("not urgent", "somewhat urgent", "critical"),
)
ANGER = (
    "||Thanks a lot.|Hi there.|Hope you're well.|Love the product.",
    "This is getting annoying.|I've asked twice already.|Not impressed.|Ugh, again.",
    "This is outrageous!|I am furious.|Worst service ever!|Absolutely unacceptable!",
)
FIELDS: dict[str, tuple[Any, ...]] = {
    "status": ("open", "closed", "pending", "shipped", "cancelled", "failed"),
    "plan": ("free", "pro", "team", "enterprise"),
    "role": ("admin", "guest", "editor", "owner"),
    "country": ("France", "Japan", "Brazil", "Canada", "Kenya"),
    "colour": ("red", "green", "blue", "black"),
    "environment": ("production", "staging", "test"),
    "device": ("phone", "laptop", "tablet"),
    "paid": (True, False),
    "verified": (True, False),
    "expired": (True, False),
    "archived": (True, False),
}
FIELD_QUESTIONS = (
    "Is the {name} {value}?",
    "The {name} is {value}.",
    'Is "{name}" set to {value}?',
)


def pools() -> list[Pool]:
    return [generated("templates/tickets", 3, _ticket), generated("templates/records", 2, _record)]


def _ticket(rng: Random) -> Case:
    team, *others = rng.sample(list(TEAMS), rng.randint(3, 4))
    urgency, anger = rng.choice([0, 0, 1, 2, 2]), rng.choice([0, 0, 1, 2])
    anger = min(anger, urgency + 1)
    parts = [TEAMS[team][1], URGENCY[urgency], ANGER[anger]]
    problem, *asides = (rng.choice(part.split("|")) for part in parts)
    text = " ".join(rng.sample([f"{problem}.", *asides], 3)).strip()

    described = rng.random() < 0.5
    options = {name: TEAMS[name][0] if described else None for name in (team, *others)}
    rubrics = [
        score(rng.choice(URGENCY_QUESTIONS), rng.choice(URGENCY_LEVELS), near(urgency, 3)),
        score(rng.choice(ANGER_QUESTIONS), rng.choice(ANGER_LEVELS), near(anger, 3)),
    ]
    examples = [
        choice(rng, rng.choice(TEAM_QUESTIONS), options, team),
        ask(rng, "urgent", (0.0, 0.3, 1.0)[urgency]),
        ask(rng, "angry", (0.1, 0.9, 1.0)[anger]),
        rng.choice(rubrics),
    ]
    if rng.random() < 0.4:
        examples.append(ask(rng, rng.choice(["insult", "spam", "hate"]), 0.0))
    return Case(present(rng, " ".join(text.split())), examples)


def _record(rng: Random) -> Case:
    record = {name: rng.choice(FIELDS[name]) for name in rng.sample(list(FIELDS), 3)}
    examples = []
    for name, value in record.items():
        if isinstance(value, bool):
            examples.append(noul(rng.choice([f"Is it {name}?", f"The record is {name}."]), value))
        elif rng.random() < 0.25:
            examples.append(choice(rng, f"What is the {name}?", dict.fromkeys(FIELDS[name]), value))
        else:
            asked = value if rng.random() < 0.35 else rng.choice(FIELDS[name])
            wording = rng.choice(FIELD_QUESTIONS).format(name=name, value=asked)
            examples.append(noul(wording, asked == value))
    return Case(record, examples)

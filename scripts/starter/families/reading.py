"""Questions that must be read: NLU++'s many intents on one utterance, and NLI statements."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Pool, items, noul, present
from .routing import route

Tagged = tuple[str, frozenset[str]]
Premise = tuple[str, list[tuple[str, str]]]

# Intents that nearly any utterance could be said to have.
VAGUE = frozenset({"request_info", "existing", "new", "acknowledge", "account"})
OPENINGS = ("Is the intent", "Is the intent", "Is the user's aim", "Is the message meant")
# Words from which an utterance's intents are joined into one option name, such as
# "cancel standing order": an action, a subject, then a problem.
ACTIONS = {
    "cancel_close_leave_freeze": ("cancel", "stop"),
    "change": ("change", "edit"),
    "make_open_apply_setup_get_activate": ("set up", "get", "make"),
    "lost_stolen": ("lost or stolen", "lost"),
}
PLAIN_SUBJECTS = (
    "savings business credit debit contactless card pin cheque direct_debit standing_order "
    "loan mortgage overdraft account balance refund appointment check_in check_out restaurant "
    "swimming_pool parking pets wifi gym spa housekeeping room_service booking"
)
SUBJECTS = {
    "international": ("international", "foreign"),
    "transfer_payment_deposit": ("transfer or payment", "payment"),
    "withdrawal": ("cash withdrawal", "withdrawal"),
    "room_ammenities": ("room amenities",),
    "accesibility": ("accessibility",),
} | {name: (name.replace("_", " "),) for name in PLAIN_SUBJECTS.split()}
PROBLEMS = {
    "fees_interests": ("fee", "charge", "fees or interest"),
    "limits": ("limit", "limits"),
    "arrival": ("arrival", "delivery"),
    "how_long": ("timing", "duration"),
    "wrong_notworking_notshowing": ("not working", "problem", "wrong or missing", "failed"),
}
NAME_PARTS = ACTIONS | SUBJECTS | PROBLEMS


def pools(data: Path) -> list[Pool]:
    ontology = sources.document(data / "nlupp/ontology.json")["intents"]

    def pool(domain: str, weight: float) -> Pool:
        rows = [row for row in sources.nlupp(data, domain) if row[1] - VAGUE]
        asked = {name for _, intents in rows for name in intents} - VAGUE
        questions = {name: ontology[name]["description"] for name in sorted(asked)}
        labels = [parts for _, intents in rows if (parts := _name_parts(intents))]
        build = partial(_tagged, questions, labels)
        return Pool(f"reading/nlupp-{domain}", weight, items(rows, lambda row: row[0], build))

    premises = [row for row in sources.premises(data) if len(row[1]) >= 3 and len(row[0]) <= 110]
    return [
        pool("banking", 11),
        pool("hotels", 2.5),
        Pool("reading/nli", 3.5, items(premises, lambda row: row[0], _premise)),
    ]


def _name_parts(intents: frozenset[str]) -> tuple[str, ...]:
    parts = tuple(name for name in NAME_PARTS if name in intents)
    return parts if len(parts) <= 4 and not intents.isdisjoint(SUBJECTS) else ()


def _tagged(
    questions: Mapping[str, str], labels: Sequence[tuple[str, ...]], row: Tagged, rng: Random
) -> Case:
    text, intents = row
    present_intents = sorted(intents - VAGUE)
    absent = [name for name in questions if name not in intents]
    count = min(len(present_intents), rng.randint(1, 2))
    examples = []
    for name in rng.sample(present_intents, count) + rng.sample(absent, count):
        wording = questions[name].removeprefix("is the intent ").replace("ovedraft", "overdraft")
        if wording.startswith("to "):
            wording = rng.choice([f"{rng.choice(OPENINGS)} {wording}", f"Do they want {wording}"])
        else:
            wording = f"{rng.choice(['Is the user', 'Is the customer', 'Is this'])} {wording}"
        examples.append(noul(wording, name in intents))

    if parts := _name_parts(intents):
        # A wrong option names an intent that the utterance lacks. Half share a part with the right
        # one.
        wrong = [label for label in rng.sample(labels, 60) if not intents | VAGUE >= set(label)]
        close = [label for label in wrong if not intents.isdisjoint(label)]
        offered = dict.fromkeys([parts, *close[:2], *wrong])
        names = [" ".join(rng.choice(NAME_PARTS[part]) for part in label) for label in offered]
        examples.append(route(rng, names[0], names[1 : rng.randint(4, 6)]))
    return Case(present(rng, text), examples)


def _premise(row: Premise, rng: Random) -> Case:
    text, pairs = row
    entailed = [pair for pair in pairs if pair[1] == "entailment"]
    others = [pair for pair in pairs if pair[1] != "entailment"]
    picked = entailed[:2] + rng.sample(others, min(len(others), rng.randint(1, 2)))
    truth = {"entailment": 1.0, "neutral": 0.2, "contradiction": 0.0}
    return Case(text, [noul(statement, truth[label]) for statement, label in picked])

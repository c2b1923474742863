"""Made-up requests on a few subjects, each in many wordings."""

import random

_FRAMES = (
    *("{} {}", "Hello, {} {}", "{} {} Please help.", "Quick question: {} {}", "{} {} Thanks."),
    *("Sorry to bother you, {} {}", "{} {} It is urgent.", "Good morning. {} {}"),
)
SUBJECTS = {
    "refund": (
        ("I want a refund", "please refund my money", "can I get a refund", "my refund is late"),
        ("for my order.", "for this purchase.", "as promised.", "in full.", "back to my bank."),
    ),
    "password": (
        ("I forgot my password", "reset my password", "my login password fails", "change my password"),
        ("and cannot sign in.", "on the website.", "for my login.", "because I am locked out.", "today."),
    ),
    "delivery": (
        ("where is my parcel delivery", "track my parcel", "the parcel delivery is delayed", "parcel lost"),
        ("with the courier.", "since Monday.", "shipped last week.", "in transit.", "at the depot."),
    ),
    "sizes": (
        ("which shoe size fits", "the shoe size is small", "show the shoe size chart", "shoe size advice"),
        ("for wide feet.", "in boots.", "for children.", "in sandals.", "for running."),
    ),
    "recipes": (
        ("a recipe to bake bread", "bake a cake recipe", "which recipe to bake pie", "easy baking recipe"),
        ("without flour.", "in the oven.", "with butter.", "for dinner.", "with sugar."),
    ),
    "planets": (
        ("which planet has an orbit", "the orbit of a planet", "does the planet orbit", "planet orbit facts"),
        ("near Jupiter.", "round the sun.", "with moons.", "in the galaxy.", "past Saturn."),
    ),
}
USUAL = ["refund", "password", "delivery", "sizes"]


def ask(subject: str, rng: random.Random) -> str:
    return rng.choice(_FRAMES).format(*map(rng.choice, SUBJECTS[subject]))

"""How often a bare `name` field is taken wrongly: people who stay, and things that are replaced.

Run: python -m bench.names

That needs the `bench` extra. `--write /usr/share/dict/american-english` also needs Debian's wamerican, and makes the
package's list anew. Raise the `name` detector's revision when the list changes.

The people and things are from mimesis, which the list does not draw on. The rule was tuned on the even half of each.
"""

import argparse
import gzip
import json
import pkgutil
import random
import re
import zlib
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from tracegrade.core.pipeline.admitted_values import AdmittedValues
from tracegrade.core.pipeline.doubted_values import Doubts
from tracegrade.core.redaction.name_list import COMMON, FAMILY, GIVEN, LIST, PROPER
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.redaction.words import folded
from tracegrade.core.traces.model import ToolCall, Trace

LOCALES = "en de es fr it nl pl pt-br ru tr sv fi hu cs uk kk"
PEOPLE_A_LOCALE = 200
REDACTOR = Redactor(RedactionRules(), b"bench")


def write_list(dictionary):
    from faker.providers import person

    known = {word for word in dictionary.read_text().split() if word.isalpha() and len(word) > 2}
    entries = {
        COMMON + folded(word)
        for word in known
        if word.islower() and not (word[-1] == "s" and word[:-1] in known)
    }
    entries |= {PROPER + folded(word) for word in known if word.istitle()}
    for locale in pkgutil.iter_modules(person.__path__):
        provider = import_module(f"{person.__name__}.{locale.name}").Provider
        for key in dir(provider):
            names = getattr(provider, key)
            if "name" in key and "format" not in key and isinstance(names, list | tuple | dict):
                words = re.findall(r"[^\W\d_]{2,}", " ".join(map(str, names)))
                mark = FAMILY if "last" in key else GIVEN
                entries |= {mark + folded(word) for word in words}
    LIST.write_bytes(gzip.compress(b"".join(sorted(f"{entry}\n".encode() for entry in entries)), mtime=0))


def flattened(lists):
    if isinstance(lists, str):
        return [lists]
    return [
        text for each in (lists.values() if isinstance(lists, dict) else lists) for text in flattened(each)
    ]


def dataset(locale, name):
    return json.loads((files("mimesis") / "datasets" / locale / f"{name}.json").read_text())


def half_of(lists, half):
    return sorted({text for text in flattened(lists) if zlib.crc32(text.encode()) % 2 == half})


def people(half):
    draw = random.Random(half).choice
    for locale in LOCALES.split():
        given, family = (half_of(dataset(locale, "person")[key], half) for key in ("names", "surnames"))
        yield locale, [f"{draw(given)} {draw(family)}" for _ in range(PEOPLE_A_LOCALE)]


def things(half):
    from mimesis.datasets import CARS, PHONE_MODELS

    yield "cars and phones", half_of([CARS, PHONE_MODELS], half)
    yield "food and drink", half_of([dataset(locale, "food") for locale in ("en", "de", "es")], half)
    yield "cities", half_of(dataset("en", "address")["city"], half)
    yield "firms", half_of(dataset("en", "finance")["company"]["name"], half)


def is_replaced(name):
    trace = Trace(trace_id="t", tool_calls=[ToolCall("lookup", result={"name": name})])
    return REDACTOR.trace(trace).tool_calls[0].result["name"] != name


def is_withheld(name):
    """As a tenant's slug, in its third conversation, where no trace has a user id."""
    doubts, slug = Doubts("attributes.tenant", AdmittedValues()), re.sub(r"\W+", "-", name.lower()).strip("-")
    return [doubts.remain(slug, Trace(trace_id=str(number)), None) for number in range(3)][-1]


def report(title, groups, is_wrong):
    counts = {group: (sum(map(is_wrong, names)), len(names)) for group, names in groups}
    wrong, total = map(sum, zip(*counts.values(), strict=True))
    print(f"{title}: {wrong} of {total} ({wrong / total:.1%})")
    print("  " + ", ".join(f"{group} {wrong}/{total}" for group, (wrong, total) in counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="DICTIONARY")
    if dictionary := parser.parse_args().write:
        write_list(dictionary)
    else:
        for half, title in enumerate(("even", "odd")):
            report(f"{title} people who stay", people(half), lambda name: not is_replaced(name))
            report(f"{title} things replaced", things(half), is_replaced)
            report(f"{title} people who become labels", people(half), lambda name: not is_withheld(name))
            report(f"{title} things that do not", things(half), is_withheld)

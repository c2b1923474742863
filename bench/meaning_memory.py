"""The memory that topics and groups add to each role of a real service, when each job is at its largest.

    python -m bench.meaning_memory [--language en|ru|zh|th] [--questions 20]

English is Banking77, and the others are XQuAD. A request joins that many questions, and 20 fill the characters
that are read. It starts a PostgreSQL of its own, and needs Linux.
"""

import argparse
import json
import random
import re
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from bench.meaning_data import subjects
from tests.support.postgres import Postgres, psql
from tests.support.service import Service
from tests.support.waiting import eventually
from tracegrade.adapters.environment import read_settings
from tracegrade.features.meaning.tables import word_table

CONFIG = """
assembly: {quiet: 100ms}
graders: {polite: {type: contains, text: sorry, negate: true}}
monitors: {shop: {graders: [polite], keep_per_minute: 200, topics: true}}
"""
REQUESTS, AT_ONCE = 9000, 500  # all of them are sampled
END_REST = """UPDATE topic_watches SET rest_until = now()
              RETURNING (SELECT count(*) < 10 FROM topic_requests
                         WHERE (time, id) > (examined_time, examined))"""  # whether it has caught up


def send(service, language, questions):
    data, rng = subjects() if language == "en" else subjects("xquad-questions", language), random.Random(0)
    for first in range(0, REQUESTS, AT_ONCE):
        records = [
            {
                "trace_id": f"t{number}",
                "user_id": f"u{number}",
                "input": " ".join(rng.choices(rng.choice(data), k=questions)),
                "output": "sorry" if number % 3 == 0 else "Done.",
            }
            for number in range(first, first + AT_ONCE)
        ]
        assert service.post("/v1/records", json.dumps(records).encode())[0] < 300


def megabytes(service, field):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def measure(url, options, env):
    def role(name, config=CONFIG):
        return Service(config, url, args=["--role", name], env=env)

    # Another process takes the traffic in, so that its buffers are not counted.
    with role("consumer"), role("api", CONFIG.replace("topics: true", "topics: false")) as door:
        send(door, options.language, options.questions)
        eventually(lambda: int(psql(url, "SELECT count(*) FROM topic_requests")) == REQUESTS, 600, 2)
    psql(url, "DELETE FROM unindexed")  # the search index is not what is measured
    psql(url, "INSERT INTO topic_watches VALUES ('shop', 0, 'infinity')")
    with role("api") as api, role("monitor") as monitor:
        for path in "/", "/traces", "/monitors/shop":
            api.get(path)
        before = {service: megabytes(service, "VmRSS") for service in (api, monitor)}

        def report(job):
            added = (megabytes(service, "VmHWM") - held for service, held in before.items())
            print(
                "After {}, the peak has added {:.0f} MB to api and {:.0f} MB to monitor".format(job, *added),
                flush=True,
            )

        def get(path):
            with build_opener(ProxyHandler({})).open(api.url + path) as answer:
                return answer.read()

        eventually(lambda: psql(url, END_REST).startswith("t"), 600, 2)
        report("looking for new topics")
        get("/api/monitors/shop/failures")
        report("grouping failures")
        topic = json.loads(get("/api/monitors/shop/topics"))["topics"][0]["name"]
        report("learning topics")
        get(f"/traces?{urlencode({'monitor': 'shop', 'topic': topic})}")
        report("listing a topic's traces")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--language", default="en")
    parser.add_argument("--questions", type=int, default=20)
    options, settings = parser.parse_args(), read_settings()
    word_table(settings, patience=600)
    with Postgres() as postgres:
        measure(
            postgres.url,
            options,
            {"TRACEGRADE_VECTORS": settings.vectors, "TRACEGRADE_HOME": str(settings.home)},
        )


if __name__ == "__main__":
    main()

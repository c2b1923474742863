"""Content hashes: the version of a grader, a policy or a dataset."""

import hashlib

import msgspec


def content_version(specification: object) -> str:
    return hashlib.sha256(msgspec.json.encode(specification, order="sorted")).hexdigest()[:12]

"""Reads that are one query with nothing to decide, so the store's function is the feature."""

from tracegrade.adapters.store.audit import Change, recent_changes
from tracegrade.adapters.store.dead_letters import DeadLetter, recent_dead_letters
from tracegrade.adapters.store.incidents import Incident, find_incidents, require_incident
from tracegrade.adapters.store.labels import Label, list_labels

__all__ = [
    "Change",
    "DeadLetter",
    "Incident",
    "Label",
    "find_incidents",
    "list_labels",
    "recent_changes",
    "recent_dead_letters",
    "require_incident",
]

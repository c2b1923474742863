"""Which vectors are in use. A table is read for each piece of work, so that an idle process holds none."""

import asyncio
import weakref
from pathlib import Path

from tracegrade.adapters.word_table import MODEL, read_table, start_download
from tracegrade.core.meaning.vectors import WordTable
from tracegrade.core.settings import Settings

COMMAND_PATIENCE = 30.0  # seconds that a command waits for the first download; the service never does

_turns: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()


def turn() -> asyncio.Lock:
    """Held while vectors are in memory, so that many requests at once take no more of it than one."""
    return _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())


def word_table(settings: Settings, patience: float = 0.0) -> WordTable | None:
    """None stands for hashed n-grams alone, which also serve until a download has ended. It blocks."""
    if settings.vectors == "ngrams":
        return None
    if settings.vectors != "hub":
        return read_table(Path(settings.vectors).expanduser())
    folder = settings.home / "vectors" / MODEL
    if not folder.exists() and (download := start_download(folder)):
        download.join(patience)
    return read_table(folder) if folder.exists() else None

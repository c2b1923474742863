"""Decodes one partition of a user's topic, and holds it back while `mapping` fits none of its records."""

import re
from collections.abc import Sequence

from aiokafka import ConsumerRecord

from tracegrade.adapters.kafka.corruption import corruption
from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.clock import source_name
from tracegrade.core.pipeline.fragment_batch import placed
from tracegrade.core.pipeline.open_trace import UNNAMED_LOSS
from tracegrade.core.pipeline.topic_batches import as_lost
from tracegrade.core.reading.otlp.requests import Signal
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.traces.model import Decoded, Rejection

_HOLD_AFTER = 20  # unreadable records in a row
_MAY_HOLD_RECORDS = re.compile(rb"\x1f\x8b|(?:\xef\xbb\xbf)?\s*[\[{]")  # gzip or JSON


class SourceReader:
    """A long run of unreadable JSON at a partition's end is likelier our fault than the producer's.

    So it stays in Kafka, and is read again when the configuration changes. Meanwhile the reader looks ahead:
    one readable record shows that the run was only a burst, which then becomes dead letters.
    """

    def __init__(self) -> None:
        self.held_at: int | None = None  # nothing from here on has been processed
        self._run_start: int | None = None
        self._run_length = 0
        self._run_config: Config | None = None
        self._excused_before = self._last_offset = 0
        self._decoded: dict[int, Decoded] = {}  # by offset, so that looking ahead costs no second decoding

    @property
    def is_stuck(self) -> bool:
        return self._run_length >= _HOLD_AFTER

    def admit(
        self, config: Config, records: Sequence[ConsumerRecord], *, more: bool
    ) -> tuple[Sequence[ConsumerRecord], int | None]:
        """The records to process now, and an offset to go back to, if any. With `more`, others are waiting."""
        self._decoded = {}
        if self._run_start is not None and config is not self._run_config:
            return (), self._end_run()
        if records:
            self._last_offset = records[-1].offset
        good, unreadable = self._split(config, records)
        if good and self.held_at is not None:
            return (), self._excuse_before(records[good - 1].offset)
        if good:
            self._end_run()
        if unreadable and self._run_start is None:
            self._run_start, self._run_config = records[good].offset, config
        self._run_length += unreadable
        if self._run_start is not None and (self.is_stuck or more):
            self.held_at = self._run_start
            return records[:good], None
        if self.held_at is not None:  # the run has turned out short
            return (), self._excuse_before(self._last_offset + 1)
        return records, None

    def decode(self, config: Config, record: ConsumerRecord) -> Decoded:
        return self._decoded.pop(record.offset, None) or _decode(config, record)

    def _split(self, config: Config, records: Sequence[ConsumerRecord]) -> tuple[int, int]:
        """How many there are up to the last readable one, and how much unreadable JSON follows it."""
        unreadable = 0
        for index in reversed(range(len(records))):
            record = records[index]
            decoded = self._decoded[record.offset] = _decode(config, record)
            if (decoded.fragments and not corruption(record)) or record.offset < self._excused_before:
                return index + 1, unreadable
            if _MAY_HOLD_RECORDS.match(record.value or b"") and not corruption(record):
                unreadable += len(decoded.rejections)
        return 0, unreadable

    def _excuse_before(self, offset: int) -> int | None:
        self._excused_before = offset
        return self._end_run()

    def _end_run(self) -> int | None:
        start = self._run_start
        self.held_at, self._run_start, self._run_length = None, None, 0
        return start


def _decode(config: Config, record: ConsumerRecord) -> Decoded:
    signal: Signal = "logs" if record.topic in config.kafka.logs_topics else "traces"
    try:
        decoded = decode_payload(record.value or b"", config.mapping, signal)
    except Exception as error:  # it would fail the same way on every try
        decoded = Decoded(rejections=[Rejection("value", f"decoding failed with {type(error).__name__}")])
    if lost := corruption(record):
        is_named = decoded.fragments and not decoded.rejections
        return Decoded([*as_lost(decoded.fragments), *([] if is_named else [UNNAMED_LOSS])], [lost])
    if decoded.rejections:
        position = f"{source_name(record.topic, record.partition)}@{record.offset}"
        decoded.rejections = placed(decoded.rejections, position)
    return decoded

"""One stream's open traces, and what PostgreSQL knows of them."""

from msgspec.structs import replace

from tracegrade.adapters.store.checkpoints import Checkpoint
from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.pipeline.assembly import Assembler


class StreamProgress:
    def __init__(self, checkpoint: Checkpoint, rules: AssemblyConfig) -> None:
        self.checkpoint = checkpoint
        self.assembler = Assembler(rules)
        self.read_before = checkpoint.high_water or 0
        if (checkpoint.resume or 0) < self.read_before:  # its last owner stopped with traces open
            self.assembler.expect_stragglers()

    def follow(self, rules: AssemblyConfig, streams: int) -> None:
        """Apply the current configuration. A process's streams share its buffer."""
        self.assembler.rules, self.assembler.capacity = rules, rules.buffer // streams

    def checkpoint_at(self, offset: int, *, advance: bool = True) -> Checkpoint:
        """To advance takes a pass over all open traces. Not to only makes a replay longer."""
        resume = min(self.assembler.needed_offsets(), default=offset) if advance else self.checkpoint.resume
        high_water = max(offset, self.read_before)
        return replace(self.checkpoint, resume=resume, high_water=high_water, clock=self.assembler.clock)

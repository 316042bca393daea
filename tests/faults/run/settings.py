"""What the director tells each process that it starts."""

from dataclasses import dataclass


@dataclass
class Settings:
    seed: int
    lease: float
    batch_size: int
    batches: int  # For each producer.
    interval: float  # Between one producer's batches.
    sabotage: str | None = None
    killers: int = 0  # Jobs that kill their worker, spread over the first producer's batches.
    began: float = 0
    soak: bool = False  # Keep jobs briefly and the backlog bounded, and record samples instead of a history.

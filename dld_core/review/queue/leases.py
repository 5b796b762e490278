"""Reserves queued samples, so that two reviewers are not shown the same ones."""

import threading
import time
from typing import NamedTuple

LEASE_TIMEOUT_SECONDS = 60.0  # a reviewer's lease expires this long after their last input event
REQUEST_LATENCY_SECONDS = 1.0  # the tolerance when comparing the expiry times of two requests


class Lease(NamedTuple):
    expiry_time: float  # of `time.monotonic`
    sample_ids: list[int]


class LeaseManager:
    """Holds one lease for each reviewer. Hold `lock` from reading the others' leases to taking one's own."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._leases: dict[str, Lease] = {}

    def lease_samples(self, reviewer: str, sample_ids: list[int], idle_seconds: float) -> None:
        """Replace the reviewer's lease, unless it comes from a tab that they used more recently."""
        expiry_time = time.monotonic() + LEASE_TIMEOUT_SECONDS - idle_seconds
        current = self._leases.get(reviewer)
        if current is None or expiry_time + REQUEST_LATENCY_SECONDS >= current.expiry_time:
            self._leases[reviewer] = Lease(expiry_time, sample_ids)

    def get_ids_leased_to_others(self, reviewer: str) -> list[int]:
        """Return the sample ids in the unexpired leases of all other reviewers."""
        now = time.monotonic()
        return [
            sample_id
            for holder, lease in self._leases.items()
            if holder != reviewer and lease.expiry_time > now
            for sample_id in lease.sample_ids
        ]

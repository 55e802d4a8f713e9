"""Hands out the host's cards, each to one timing job at a time."""

import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from perf_history.measure.devices.base import Device
from perf_history.system.errors import UserError
from perf_history.system.progress import LOG

LOCK_FOLDER_VARIABLE = "PERF_HISTORY_LOCK_DIR"
DEFAULT_WAIT_S = 120.0
_POLL_S = 0.05
# A card that we let go stays free this long, or a gate that polls for it would wait out a whole night's run.
_TURN_S = 2 * _POLL_S
# Asking a card for its state can take a second.
_DISTURBED_POLL_S = 1.0


def lock_of(device: Device) -> BaseFileLock:
    # Not TMPDIR: CI jobs each have their own.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    folder = Path(os.environ.get(LOCK_FOLDER_VARIABLE) or shared)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{LOCK_FOLDER_VARIABLE} is {folder}, which is not a folder.")
    # Writable by all, because the host's other users time on the same device.
    return FileLock(folder / f"perf-history-{device.identity()}.lock", mode=0o666)


def disturbance_of(card: Device) -> str | None:
    """Why a time taken now would be in doubt. None of our processes may be on the card."""
    return card.throttling() or card.other_use()


def given_cards(device: Device, most: int | None) -> list[Device]:
    """The visible cards of the first one's model: one command feeds one machine's series."""
    cards = device.cards()
    alike = [card for card in cards if card.model() == device.model()]
    if len(alike) < len(cards) and most != 1:
        LOG.info(f"Using the {len(alike)} of {len(cards)} cards that are {device.model()}.")
    # A lone card hides no others, so that a benchmark can span several.
    return alike[:most] if len(alike[:most]) > 1 else [device]


class Cards:
    """Safe to use from several threads. A card that another `perf-history` holds is waited for without limit."""

    def __init__(self, cards: Sequence[Device], wait_s: float | None = None) -> None:
        self._cards = list(cards)
        self._wait_s = DEFAULT_WAIT_S if wait_s is None else wait_s
        self._count = len(cards)
        self._choosing = threading.Lock()
        self._ours: set[Device] = set()
        self._last_release = -math.inf
        # Kept between claims: a card that stays busy costs a command one wait, not one for each commit.
        self._all_disturbed_since: float | None = None

    def __len__(self) -> int:
        return self._count

    @contextmanager
    def claim(self, *, for_timing: bool = True) -> Iterator[Device]:
        with self._choosing:
            time.sleep(max(0, self._last_release + _TURN_S - time.monotonic()))
            card, lock = self._await_card(for_timing)
            self._ours.add(card)
        try:
            yield card
        finally:
            self._ours.discard(card)
            lock.release()
            self._last_release = time.monotonic()

    def _await_card(self, for_timing: bool) -> tuple[Device, BaseFileLock]:
        has_said = False
        while True:
            disturbances = []
            for card in list(self._cards):
                if (lock := _try_to_lock(card)) is None:
                    continue
                if not for_timing:
                    return card, lock
                if (reason := disturbance_of(card)) is None:
                    self._all_disturbed_since = None
                    return card, lock
                disturbances.append(reason)
                # With a sound card that is merely taken, waiting for it beats a doubtful value.
                if len(disturbances) == len(self) and self._has_waited_enough(reason):
                    LOG.warning(f"Measuring on {card.model()} although {reason}.")
                    return card, lock
                lock.release()
                self._cards.sort(key=lambda other: other is card)
            if len(disturbances) < len(self) and not self._ours and not has_said:
                LOG.info(f"Waiting for another run to finish with {self._cards[0].model()}")
                has_said = True
            time.sleep(_DISTURBED_POLL_S if disturbances else _POLL_S)

    def _has_waited_enough(self, reason: str) -> bool:
        if self._all_disturbed_since is None:
            self._all_disturbed_since = time.monotonic()
            if self._wait_s:
                LOG.info(f"Waiting up to {self._wait_s:g} s, because {reason}.")
        return time.monotonic() - self._all_disturbed_since >= self._wait_s


def _try_to_lock(card: Device) -> BaseFileLock | None:
    lock = lock_of(card)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock

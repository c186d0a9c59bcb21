"""How an action tells the user what it is doing, without knowing who is listening."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class Progress:
    """One running task. This base shows nothing."""

    def update(self, done: float, total: float | None = None, detail: str = "") -> None:
        """Report how far the task has come."""


class Reporter:
    """Receives an action's messages. This base is silent, but sends warnings to ``logging``."""

    def note(self, text: str) -> None:
        """Say what is being done or chosen."""

    def warn(self, text: str) -> None:
        """Say something that the user should see even with ``--quiet``."""
        import logging

        logging.getLogger("ck").warning("%s", text)

    def output(self, line: str, *, is_error: bool = False) -> None:
        """Pass on one line that a user's program printed."""

    def confirm(self, question: str) -> bool | None:
        """Ask a yes-or-no question. ``None`` means that nobody is there to answer."""
        return None

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        """Show a task for as long as the block runs."""
        yield Progress()

"""Shows progress through the rounds: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import Any

from tqdm import tqdm


class Progress:
    def __init__(
        self, round_name: str, done: int, total: int, shown: bool, has_threshold: bool = False
    ) -> None:
        self._has_threshold = has_threshold
        self._round_name, self._first, self._total = round_name, done, total
        self._started = time.monotonic()
        self._writes_lines = shown and not sys.stderr.isatty()
        self._bar = tqdm(
            desc=self._title(done + 1),
            initial=done,
            total=total,
            disable=not shown or self._writes_lines,
            bar_format="{desc} |{bar}| {elapsed} gone, {remaining} left{postfix}",
            dynamic_ncols=True,
            smoothing=0,
            miniters=0,
        )

    def advance(self, share_of_round: float) -> None:
        self._bar.update(min(share_of_round, self._total - self._bar.n))

    def end_round(self, record: dict[str, Any]) -> None:
        done = record["round"]
        self._bar.set_description_str(self._title(min(done + 1, self._total)), refresh=False)
        split = next((s for s in ("test", "validation") if f"{s}_accuracy" in record), None)
        if not split:
            return
        # This accuracy ignores the threshold, so it would contradict the final scores.
        accuracy = f"{split} accuracy {record[f'{split}_accuracy']:.2%} in float"
        parts = [] if self._has_threshold else [accuracy]
        if "train_loss" in record:
            parts.insert(0, f"loss {record['train_loss']:.3f}")
        if "head" in record:
            parts.insert(0, f"the {record['head']} last layer kept")
        status = ", ".join(parts) or "done"
        self._bar.set_postfix_str(status)
        if self._writes_lines:
            pace = (time.monotonic() - self._started) / (done - self._first)
            left = tqdm.format_interval(pace * (self._total - done))
            print(f"{self._title(done)}: {status}, {left} left", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Clears the bar, so that a message can be printed."""
        self._bar.clear()

    def close(self) -> None:
        self._bar.leave = self._bar.n > self._total - 0.5  # Or the next stage draws its own.
        self._bar.close()

    def _title(self, number: int) -> str:
        return f"{self._round_name.capitalize()} {number}/{self._total}"

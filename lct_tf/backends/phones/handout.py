"""Ends a run: offers the final model to the phones, or announces why the run stopped."""

import logging
import time

from lct_tf.backends.phones.roster import Phone, listed
from lct_tf.backends.phones.session import Session
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.result import Result

_log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 3  # Time to fetch the golden answers, and for the coordinator's page to update.


def announce_stop(session: Session, error: Exception) -> None:
    """Shows the error on the coordinator's page. Phones keep retrying, as the run may resume."""
    session.notice = f"The run has stopped. {error}"
    time.sleep(_FAREWELL_SECONDS)


def hand_out(session: Session, result: Result, seconds: float, is_repeated: bool) -> None:
    folder, roster = RunFolder(result.folder), session.roster
    paths = {"file": folder.model_file, "golden": folder.golden_file("int8")}
    names = {key: session.files.add(path.read_bytes()) for key, path in paths.items()}
    session.result = {key: getattr(result, key) for key in ("int8_accuracy", "int8_bytes")}
    session.result["folder"] = str(folder.path)
    session.model = names | {"untrained_classes": (result.rule or {}).get("untrained_classes", [])}
    session.queue.notifier.notify()

    def lacking() -> list[Phone]:
        return [phone for phone in roster.admitted() if phone.model != names["file"]]

    if is_repeated:  # A download may have failed unnoticed, so every phone may still need it.
        _log.info("The run is finished. Offering its model for %g s, or until Ctrl-C.", seconds)
    until = time.monotonic() + seconds
    try:
        while time.monotonic() < until and (is_repeated or any(p.is_present for p in lacking())):
            time.sleep(0.2)
        time.sleep(_FAREWELL_SECONDS)
    except KeyboardInterrupt:  # The run is already saved.
        pass
    finally:
        roster.save()
    if lacking():
        _log.warning(
            "The model has not reached %s. The same command offers it again.", listed(lacking())
        )

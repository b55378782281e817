"""Coordinates training with phones as the clients, for `lct serve --phones`."""

import contextlib
import functools
import logging
from pathlib import Path
from typing import Any

from lct_tf import pipeline
from lct_tf.backends.phones.backend import Phones
from lct_tf.backends.phones.dashboard import Dashboard
from lct_tf.backends.phones.handout import announce_stop, hand_out
from lct_tf.backends.phones.handshake import shake_hands
from lct_tf.backends.phones.keys import Keys
from lct_tf.backends.phones.roster import Roster
from lct_tf.backends.phones.routes import PhoneRoutes
from lct_tf.backends.phones.session import Session, terms_of
from lct_tf.configuration import earlier_runs, guarantee, on_phones
from lct_tf.errors import InputError, LctError
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import upgraded
from lct_tf.runs.result import Result
from lct_tf.settings import (
    CoordinatorSettings,
    Execution,
    ExportSettings,
    PhoneSettings,
    ServerSettings,
)
from lct_tf.stages.export import as_exported
from lct_tf.web.server import Server

_log = logging.getLogger(__name__)

_EVALUATIONS = 20


def serve_phones(folder: RunFolder, keys_folder: Path, given: dict[str, Any]) -> Result:
    settings = CoordinatorSettings.pick(given)
    on_phones.check_flags(given)
    config = on_phones.resumed(folder, given) if folder.holds_run() else on_phones.draft(given)
    if folder.holds_run() and not folder.phones_file.exists():
        raise InputError(f"{folder.phones_file}, which lists the phones, is gone. Put it back.")
    if config.advice and not folder.holds_run():
        _log.info("%s", config.advice)
    guarantee.check(folder, config)
    keys = Keys(keys_folder)
    server = Server(ServerSettings.pick(given), keys.certificate_file)
    with upgraded(folder):
        roster = Roster(folder.phones_file, terms_of(config), PhoneSettings.pick(given).max_phones)
        session = Session(folder.path.resolve().name, config, roster)
        finished = as_exported(folder, config, ExportSettings.pick(given))
        if folder.holds_run():
            session.resume(folder.history())
        dashboard = Dashboard(session, keys, server)
        with server.serving([*PhoneRoutes(session, keys).routes(), *dashboard.routes()]):
            server.announce(keys.invitation)
            _log.info("Your own page, which is for nobody else, is %s", dashboard.link)
            try:
                result = finished or _coordinate(folder, session, given)
            except LctError as error:
                announce_stop(session, error)
                raise
            hand_out(session, result, settings.deadline, is_repeated=bool(finished))
            return result


def _coordinate(folder: RunFolder, session: Session, given: dict[str, Any]) -> Result:
    settings, phones = CoordinatorSettings.pick(given), PhoneSettings.pick(given)
    configure = functools.partial(on_phones.configured, given)
    run = pipeline.open_run(
        folder,
        session.config,
        given,
        lambda: shake_hands(session, configure, settings, phones.start_at),
        lambda _, partition: Phones(folder, session, partition, settings, phones.goal),
    )
    session.config, session.has_started = run.config, True
    if not run.is_new:
        session.resume(folder.history()[: run.rounds_done])
    interval = max(run.config.settings.method.rounds // _EVALUATIONS, 1)
    run.execution = Execution.pick({"evaluate_every": interval} | given)
    run.listeners.insert(0, session.add_round)
    earlier_runs.keep(folder, earlier_runs.of(folder, run.config))
    with contextlib.closing(run.backend.runner):
        pipeline.train_model(run)
        return pipeline.finish(run)

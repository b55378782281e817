"""Transfers one file from an address, with retries, time limits and resuming."""

import logging
import shutil
import threading
import urllib.request
from pathlib import Path

import gdown
import requests
import tenacity
from tqdm import tqdm

from lct_tf import __version__, files
from lct_tf.errors import InputError

_log = logging.getLogger(__name__)

_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 1  # It doubles after each attempt.
_SILENCE_SECONDS = 20
_CHUNK_SECONDS = 60  # For each of gdown's chunks, which are of 512 kB.
_BUSY_STATUSES = {408, 429, 500, 502, 503, 504}
_FAILURES = requests.RequestException, gdown.DownloadError, gdown.DownloadCancelled


def transfer(url: str, path: Path, title: str) -> None:
    """Writes `path` once all of it has come. A later call resumes where a failed one stopped."""
    if not url.lower().startswith(("http:", "https:")):
        _copy(url, path)
        return
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(_FIRST_PAUSE_SECONDS),
        before_sleep=lambda _: _log.warning("The download of %s failed; trying again.", title),
        reraise=True,
    )
    with files.writing(path):
        try:
            retrying(_attempt, url, path, title)
        except _FAILURES as error:
            kept = sum(part.stat().st_size for part in _parts(path))
            advice = f" The same command resumes after the first {kept:,} bytes." if kept else ""
            raise InputError(f"Cannot download {url}: {_reason(error)}.{advice}") from error


def _attempt(url: str, path: Path, title: str) -> None:
    chunk_came, too_slow = threading.Event(), threading.Event()

    def watch() -> None:  # A host that sends a byte now and then never trips a socket's timeout.
        while chunk_came.wait(_CHUNK_SECONDS):
            chunk_came.clear()
        too_slow.set()

    def show(received: int, total: int | None) -> None:
        chunk_came.set()
        bar.total = total
        bar.update(received - bar.n)

    threading.Thread(target=watch, daemon=True).start()
    kept = sum(part.stat().st_size for part in _parts(path))
    with tqdm(desc=title, initial=kept, unit="B", unit_scale=True, leave=False) as bar:
        try:
            gdown.download(
                url,
                str(path),
                resume=True,
                timeout=_SILENCE_SECONDS,
                cancel=too_slow,
                user_agent=f"lct-tf/{__version__}",  # Zenodo refuses some libraries' own.
                use_cookies=False,
                quiet=True,
                progress=show,
            )
        except gdown.DownloadError as error:
            if "byte range" in str(error):  # This host cannot resume, so start from the beginning.
                for part in _parts(path):
                    part.unlink()
            raise


def _parts(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{path.name}*.part"))


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _BUSY_STATUSES
    if isinstance(error, requests.exceptions.SSLError | gdown.FileURLRetrievalError):
        return False
    return isinstance(error, requests.ConnectionError | requests.Timeout | gdown.DownloadError)


def _reason(error: BaseException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the host answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, gdown.DownloadCancelled):
        return f"the host is too slow (under 512 kB in {_CHUNK_SECONDS} seconds)"
    if isinstance(error, gdown.FileURLRetrievalError):
        return "Google Drive refused it, as it does when a file's daily quota is spent"
    if isinstance(error, gdown.DownloadError):
        return "the connection was dropped"
    while error.__context__:  # Requests wraps the system's plain message three times.
        error = error.__context__
    if isinstance(error, TimeoutError):
        return f"the host was silent for {_SILENCE_SECONDS} seconds"
    return str(error).rstrip(".")


def _copy(url: str, path: Path) -> None:
    """Copies from a `file:` or `ftp:` address, which gdown does not take."""
    try:
        source = urllib.request.urlopen(url, timeout=_SILENCE_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download {url}: {getattr(error, 'reason', error)}.") from error
    with source, files.replacing(path) as file:
        shutil.copyfileobj(source, file)

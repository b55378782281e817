"""Holds the constants that the coordinator and the sites share, beyond Flower's protocol."""

from http import HTTPStatus

PROCESS_HEADER = "lct-process"
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 10  # After this, a site counts as gone.

UNKNOWN = HTTPStatus.UNAUTHORIZED  # Flower also gives this for a signature that is not fresh.
REFUSED = HTTPStatus.FORBIDDEN
TOO_LARGE = HTTPStatus.REQUEST_ENTITY_TOO_LARGE

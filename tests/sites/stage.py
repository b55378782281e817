"""The real coordinator's link and the real sites' connections, on threads of this process."""

import contextlib
import threading

from flwr.app import Context, RecordDict

from lct_tf import LctError
from lct_tf.backends.sites.client_manager import ClientManager
from lct_tf.backends.sites.invitation import Invitation
from lct_tf.backends.sites.keyring import Keyring
from lct_tf.backends.sites.messages import refusal
from lct_tf.backends.sites.packing import packed, unpacked
from lct_tf.backends.sites.secure_sum import is_secure, masked_answer
from lct_tf.backends.sites.superlink import SuperLink
from lct_tf.backends.sites.supernode import SuperNode, TooLarge
from lct_tf.settings.sites import Address, CoordinatorSettings

ADDRESS = Address("127.0.0.1", 9092)
NAMES = ["a", "b", "c"]


class Died(Exception):
    pass


@contextlib.contextmanager
def coordinator(folder, **settings):
    link = SuperLink(Keyring(folder / "keys"), list(NAMES))
    with link.listening(ADDRESS, ADDRESS):
        yield ClientManager(
            link, CoordinatorSettings(**{"patience": 20} | settings), folder / "sites.json"
        )


def node_of(folder, site):
    return SuperNode(Invitation.read(folder / "keys" / f"{site}.invitation"), ADDRESS, patience=0.1)


def attend(node, answer):
    """Answers until it is refused or the coordinator has gone. The list then gets the error."""
    ending, secrets = [], Context(0, 0, {}, RecordDict(), {})

    def live():
        try:
            with node.connected():
                while True:
                    message = node.receive()
                    if is_secure(message):
                        node.reply(message, masked_answer(message, secrets, answer))
                    else:
                        _reply(node, message, answer(unpacked(message.content)))
        except (LctError, Died) as error:
            ending.append(error)

    threading.Thread(target=live, daemon=True).start()
    return ending


def _reply(node, message, payload):
    try:
        node.reply(message, packed(payload))
    except TooLarge:
        node.reply(message, packed(refusal("size")))

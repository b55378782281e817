"""Joining, answering and each refusal, against the real server, with tasks that need no model."""

import concurrent.futures
import contextlib
import datetime
import hashlib
import json
import socket
import ssl
import time
import types

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

import lct_tf
from benchmarks.phones.coordinator import free_address
from benchmarks.phones.scripted import Refused, ScriptedPhone
from lct_tf.backends.phones.dashboard import Dashboard
from lct_tf.backends.phones.keys import Keys
from lct_tf.backends.phones.roster import Phone, Roster
from lct_tf.backends.phones.routes import PhoneRoutes
from lct_tf.backends.phones.session import Session, terms_of
from lct_tf.backends.phones.task_queue import OpenTask
from lct_tf.configuration import on_phones
from lct_tf.on_device.scripts import Script
from lct_tf.settings import ServerSettings, SplitSettings
from lct_tf.web import certificates
from lct_tf.web.server import Server

SCRIPT = Script([], {"sum": (3,)}, lambda totals: totals)
ONES = np.ones(3)


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("lct_tf.web.pages.runtime_files", dict)
    monkeypatch.setattr("lct_tf.backends.phones.routes.POLL_SECONDS", 0.3)


@contextlib.contextmanager
def coordinating(folder, address=None, **server_options):
    config, keys = on_phones.draft({"classes": "a,b"}), Keys(folder / "keys")
    session = Session("run", config, Roster(folder / "phones.json", terms_of(config), 3))
    settings = ServerSettings(address or free_address(), **server_options)
    server = Server(settings, keys.certificate_file)
    routes = [*PhoneRoutes(session, keys).routes(), *Dashboard(session, keys, server).routes()]

    def visitor(counts=(2, 3)):
        return ScriptedPhone(server.link(keys.invitation), None, list(counts))

    def joined():
        (phone := visitor()).join()
        return phone

    def post(goal=9, seconds=20):
        def check(phone, answer):
            return "sent absurd counts" if answer["sum"][0] < 0 else None

        open_task = OpenTask(
            "test", 1, lambda _: SCRIPT, check, set(session.roster.present()), goal
        )
        return threads.submit(session.queue.collect, open_task, seconds)

    def page(path, method="GET", secret=keys.coordinator):
        return visitor().send(method, f"/coordinator/{secret}/{path}")

    with server.serving(routes), concurrent.futures.ThreadPoolExecutor() as threads:
        yield types.SimpleNamespace(**locals())


@pytest.fixture
def hub(tmp_path):
    with coordinating(tmp_path) as hub:
        yield hub


def refusal(action, *arguments):
    with pytest.raises(Refused) as caught:
        action(*arguments)
    return caught.value.status, caught.value.error


def task_of(phone):
    return next(task for _ in range(50) if (task := phone.poll()["task"]))


def by_name(answers):
    return {phone.name: each["sum"].tolist() for phone, each in answers.result().items()}


def test_a_repeated_join_or_answer_counts_once(hub):
    first, again = hub.visitor(), hub.visitor()
    again.nonce = first.nonce
    assert (first.join(), again.join(), first.secret) == ("Phone 1", "Phone 1", again.secret)
    second, answers = hub.joined(), hub.post()
    task = task_of(first)
    assert task_of(first) == task  # As after a reload.
    first.answer(task, ONES)
    first.answer(task, 5 * ONES)
    second.answer(task_of(second), 2 * ONES)
    assert by_name(answers) == {"Phone 1": [1, 1, 1], "Phone 2": [2, 2, 2]}
    second.answer(task, 2 * ONES)  # Its reply was lost, and the task has closed since.


def test_a_task_closes_at_its_goal_or_deadline_and_then_answers_are_late(hub):
    quick, slow = hub.joined(), hub.joined()
    for limit in {"goal": 1}, {"seconds": 2}:
        answers = hub.post(**limit)
        task = task_of(slow)
        quick.answer(task_of(quick), ONES)
        assert list(by_name(answers)) == ["Phone 1"]
        assert refusal(slow.answer, task, ONES) == (409, "late")


def test_a_silent_phone_is_not_waited_for(hub):
    phone, _ = hub.joined(), hub.joined()
    answers = hub.post(seconds=600)
    hub.session.roster.phones[1].last_seen -= 30
    phone.answer(task_of(phone), ONES)
    assert len(answers.result(20)) == 1
    assert [each["state"] for each in json.loads(hub.page("state"))["phones"]] == ["ready", "away"]


@pytest.mark.parametrize(
    ("vector", "status", "code", "said"),
    [
        ([1, 2], 422, "misshapen", "sent 8 bytes, where an answer has 12"),
        ([1, 2, 3, 4], 413, "too_large", "sent over the 12 bytes of an answer"),
        ([1, np.nan, 3], 422, "not_finite", "sent numbers that are not finite"),
        ([1, 2, -np.inf], 422, "not_finite", "sent numbers that are not finite"),
        ([1, 1e20, 3], 422, "absurd", "sent numbers of an absurd size"),
        ([-1, 2, 3], 422, "absurd", "sent absurd counts"),
    ],
)
def test_a_bad_answer_is_refused_and_named(hub, caplog, vector, status, code, said):
    phone, answers = hub.joined(), hub.post()
    task = task_of(phone)
    for attempt in np.array(vector), ONES:  # There is no second try.
        assert refusal(phone.answer, task, attempt) == (status, code)
    assert answers.result() == {}
    assert f"Phone 1 {said}." in caplog.messages
    assert json.loads(hub.page("state"))["phones"][0]["refusal"] == said


def test_a_body_that_stalls_is_given_up_and_may_be_sent_again(hub, monkeypatch):
    monkeypatch.setattr("lct_tf.web.refusals.STALL_SECONDS", 0.2)
    phone, answers = hub.joined(), hub.post()
    task = task_of(phone)
    headers = {"Authorization": f"Bearer {phone.secret}", "Content-Length": "12"}
    phone.connection.request("PUT", f"/v1/answers/{task['id']}", b"half", headers)
    assert phone.connection.getresponse().status == 408
    phone.connection.close()
    phone.answer(task, ONES)
    assert len(answers.result()) == 1


@pytest.mark.parametrize(
    "counts",
    [[1], [1, 2, 3], [0, 0], [-1, 5], [1.5, 2], [True, 2], ["1", 2], [2000, 1], [9**99, 1]],
)
def test_absurd_class_counts_cannot_join(hub, counts):
    assert refusal(hub.visitor(counts).join) == (400, "malformed")


def test_a_body_that_is_no_application_is_refused(hub):
    send, short = hub.visitor().send, b'{"nonce": "1", "class_counts": [1, 1]}'
    for body in b"", b"[]", b"\xff", b"null", b"[" * 50_000, short:
        assert refusal(send, "POST", "/v1/phones", body) == (400, "malformed")
    assert refusal(send, "POST", "/v1/phones", b" " * 64_001) == (413, "too_large")


def test_each_secret_opens_only_its_own_routes(hub):
    name = hub.session.files.add(b"weights")
    phone, invited, stranger = hub.joined(), hub.visitor(), hub.visitor()
    stranger.secret = "é"
    assert phone.fetch(name) == b"weights"
    assert refusal(phone.fetch, "0" * 64) == (404, "missing")
    assert refusal(stranger.send, "GET", "/v1/run") == (401, "unknown")
    assert refusal(stranger.join) == refusal(phone.join) == (401, "unknown")
    assert refusal(invited.fetch, name) == refusal(invited.poll) == (401, "unknown")
    routes = [(path, "GET") for path in ("", "state", "code.svg")]
    for path, method in *routes, ("start", "POST"), ("revoke/1", "POST"), ("new-code", "POST"):
        for secret in invited.secret, phone.secret:
            assert refusal(hub.page, path, method, secret) == (404, "missing")
    assert refusal(hub.page, "start", "POST") == (409, "not_ready")


def test_phones_are_capped_and_can_be_revoked_or_leave(hub):
    revoked, leaving, _ = (hub.joined() for _ in range(3))
    assert refusal(hub.visitor().join) == (403, "full")
    hub.page("revoke/1", "POST")
    for _ in range(2):
        leaving.send("DELETE", "/v1/phone")
    assert refusal(revoked.poll) == refusal(leaving.poll) == (403, "revoked")
    (returning := hub.visitor()).nonce = revoked.nonce
    assert refusal(returning.join) == (403, "revoked")
    assert hub.visitor().join() == "Phone 4"
    hub.session.has_started, hub.session.model = True, {"file": "", "golden": ""}
    assert refusal(hub.visitor().join) == (403, "finished")
    assert json.loads(hub.visitor().send("GET", "/v1/run"))["model"] is None


def test_a_new_code_ends_the_old_one_and_keeps_the_phones(hub):
    phone, holder_of_old = hub.joined(), hub.visitor()
    hub.page("new-code", "POST")
    assert refusal(holder_of_old.join) == (401, "unknown")
    assert phone.poll()["run"]["phone"]["name"] == "Phone 1"
    assert hub.visitor().join() == "Phone 2"


def test_one_phones_flood_is_refused_and_spares_the_others(hub, monkeypatch):
    now = time.time()
    monkeypatch.setattr("limits.storage.memory.time", types.SimpleNamespace(time=lambda: now))
    flooding, other = hub.joined(), hub.joined()
    for _ in range(50):
        flooding.send("GET", "/v1/run")
    assert refusal(flooding.send, "GET", "/v1/run") == (429, "too_often")
    other.send("GET", "/v1/run")
    now += 1.1
    flooding.send("GET", "/v1/run")


def test_tokens_and_revocations_outlast_the_coordinator(tmp_path):
    with coordinating(tmp_path, address := free_address()) as hub:
        kept, revoked, link = hub.joined(), hub.joined(), hub.server.link(hub.keys.invitation)
        hub.page("revoke/2", "POST")
    for phone in kept, revoked:
        phone.connection.close()
    with coordinating(tmp_path, address) as hub:
        assert kept.poll()["run"]["phone"]["name"] == "Phone 1"
        assert refusal(revoked.poll) == (403, "revoked")
        assert hub.server.link(hub.keys.invitation) == link
    assert kept.secret not in (tmp_path / "phones.json").read_text()
    assert {path.stat().st_mode & 0o77 for path in (tmp_path / "keys").iterdir()} == {0}
    with pytest.raises(lct_tf.InputError, match="32x32 pixels and --classes=a,b"):
        lct_tf.serve(phones=True, classes="a,c", out=tmp_path, keys=tmp_path / "keys")


def test_a_restart_cannot_ask_more_of_phones_than_they_agreed_to(tmp_path):
    guarded = on_phones.draft({"classes": "a,b", "update_clip_norm": 1.0})
    Roster(tmp_path / "phones.json", terms_of(guarded), 3).join("token", [1, 1])
    with pytest.raises(lct_tf.InputError, match="agreed to send less"):
        lct_tf.serve(phones=True, classes="a,b", out=tmp_path, keys=tmp_path / "keys")


def test_the_certificate_meets_apples_rules_and_the_links_pin(hub):
    served = x509.load_pem_x509_certificate(ssl.get_server_certificate(hub.server.address).encode())
    assert served.not_valid_after_utc - served.not_valid_before_utc <= datetime.timedelta(825)
    usages = served.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert x509.ExtendedKeyUsageOID.SERVER_AUTH in usages
    key = served.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    assert hub.server.link("x").endswith(f"&pin={(pin := hashlib.sha256(key).hexdigest())}")
    assert certificates.keep_self_signed(hub.keys.certificate_file, "moved.example") == pin


def test_a_users_own_certificate_is_served_without_a_pin(tmp_path):
    (authority := tmp_path / "authority.pem").write_bytes(certificates.certified())
    content = certificates.certified("127.0.0.1", certificates.read(authority))
    key, mark, chain = content.partition(b"-----BEGIN CERT")
    (tmp_path / "key").write_bytes(key), (tmp_path / "chain").write_bytes(mark + chain)
    own = {"certificate": str(tmp_path / "chain"), "certificate_key": str(tmp_path / "key")}
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(authority)
    with (
        coordinating(tmp_path, **own) as hub,
        socket.create_connection(hub.server.address) as plain,
    ):
        trusting.wrap_socket(plain, server_hostname="127.0.0.1").close()
        assert "pin" not in hub.server.link("x")
    with pytest.raises(lct_tf.InputError, match="must match"):
        Server(ServerSettings(**own | {"certificate_key": str(authority)}), tmp_path / "unused")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secure_sum": True}, "--phones cannot go with --secure_sum"),
        ({"compression_bits": 8}, "--phones cannot go with --compression_bits"),
        ({"personalize": 1}, "--phones cannot go with --personalize"),
        ({"algorithm": "scaffold"}, "--phones needs an algorithm whose .*fedavg"),
        ({"address": "127.0..1"}, "--address must be HOST"),
        ({"int8_calibration": "omse"}, "only --int8_calibration=minmax"),
        ({"sites": "x,y"}, "--sites is for sites"),
        ({"goal": 2, "quorum": 3}, "more than --goal"),
        ({"start_at": 501}, "more than --max_phones"),
        ({"goal": 2, "noise_multiplier": 1, "update_clip_norm": 1}, "not accounted for"),
        ({"certificate": "nowhere.pem"}, "nowhere.pem.*No such file"),
        ({"phones": False, "goal": 2}, "--goal needs --phones"),
    ],
)
def test_what_phones_cannot_do_is_refused_before_any_joins(tmp_path, options, message):
    with pytest.raises(lct_tf.InputError, match=message):
        lct_tf.serve(**{"phones": True, "classes": "a,b", "out": tmp_path / "run"} | options)
    assert not (tmp_path / "run").exists()


def test_a_port_in_use_is_named(hub, tmp_path):
    with pytest.raises(lct_tf.InputError, match=r"Cannot listen at 127.0.0.1.*in use"):
        lct_tf.serve(
            phones=True, classes="a,b", out=tmp_path / "b", address=str(hub.server.address)
        )


@given(
    st.lists(st.integers(0, 40), min_size=2, max_size=6), st.floats(0.01, 0.99), st.floats(0, 0.9)
)
def test_a_phones_splits_part_its_rows_and_leave_each_class_to_train_on(counts, test, validation):
    phone = Phone(1, "", counts)
    rows = phone.rows(SplitSettings(test_fraction=test, validation_fraction=validation))
    assert sorted(np.concatenate(list(rows.values()))) == list(range(sum(counts)))
    assert set(phone.labels[rows["train"]]) == set(np.flatnonzero(counts))
    tested = np.bincount(phone.labels[rows["test"]], minlength=len(counts))
    assert np.abs(tested - test * np.array(counts)).max() <= 1

"""A hub in the test's own network namespace, and a namespace for each site, with a cable to it."""

import os
import signal
import socket
import ssl
import subprocess
import threading
import time

from tests.commands import LCT

HUB = "10.77.0.1"


def until(condition, seconds=200):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Program:
    def __init__(self, command, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=output, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text):
        until(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output

    def ends(self, status=0):
        assert self.process.wait(300) == status, self.output
        assert "Traceback" not in self.output
        return self.output

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Hosts:
    def __init__(self, folder):
        self._folder, self._programs, self._holders = folder, [], {}
        _ip("address", "add", HUB, "dev", "lo")

    def lct(self, host, *arguments):
        """`host` is a site's name, or None for the hub."""
        enter = self._enter(host) if host else []
        return self._start([*enter, LCT, *arguments])

    def cable(self, site, state):
        _ip("link", "set", site, state)

    def close(self):
        for program in self._programs:
            program.kill()

    def _start(self, command):
        self._programs.append(Program(command, self._folder / f"{len(self._programs)}.log"))
        return self._programs[-1]

    def _enter(self, site):
        is_new = site not in self._holders
        if is_new:
            holder = self._start(["unshare", "--net", "sh", "-c", "echo made; exec sleep 900"])
            holder.says("made")
            self._holders[site] = holder.process.pid
        enter = ["nsenter", f"--net=/proc/{self._holders[site]}/ns/net"]
        if is_new:
            net = f"10.77.{len(self._holders)}"
            _ip("link", "add", site, "type", "veth", "peer", "cable", "netns", self._holders[site])
            _ip("address", "add", f"{net}.1/24", "dev", site)
            self.cable(site, "up")
            _ip("address", "add", f"{net}.2/24", "dev", "cable", enter=enter)
            _ip("link", "set", "cable", "up", enter=enter)
            _ip("route", "add", "default", "via", f"{net}.1", enter=enter)
        return enter


def _ip(*arguments, enter=()):
    subprocess.run([*enter, "ip", *map(str, arguments)], check=True)


class Wiretap:
    """Stands before the hub with the hub's own key, and keeps all that a site sends, decrypted."""

    def __init__(self, keys, port, hub_port):
        self.heard = bytearray()
        self._outer, self._hub_port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), hub_port
        self._outer.load_cert_chain(keys / "server.pem")
        self._inner = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._inner.load_verify_locations(keys / "authority.pem")
        door = socket.create_server((HUB, port))
        threading.Thread(target=self._accept, args=(door,), daemon=True).start()

    def _accept(self, door):
        while True:
            threading.Thread(target=self._relay, args=door.accept()[:1], daemon=True).start()

    def _relay(self, plain):
        try:
            with self._outer.wrap_socket(plain, True) as site, self._to_hub() as hub:
                site.settimeout(0.01)
                hub.settimeout(0.01)
                while _forward(site, hub, self.heard) and _forward(hub, site, bytearray()):
                    pass
        except OSError:
            plain.close()

    def _to_hub(self):
        plain = socket.create_connection((HUB, self._hub_port))
        return self._inner.wrap_socket(plain, server_hostname=HUB)


def _forward(source, target, copy):
    """All that is waiting. False once the source has closed."""
    try:
        while block := source.recv(2**16):
            copy += block
            target.settimeout(None)
            target.sendall(block)
            target.settimeout(0.01)
    except TimeoutError:
        return True
    return False

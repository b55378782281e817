"""Starts a local Ray, then trains on two nodes and loses one mid-round. Run it isolated."""

import contextlib
import ipaddress
import os
import sys

import psutil

os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

from ray.cluster_utils import Cluster

import lct_tf
from lct_tf.backends.ray_runner import RayRunner
from tests.commands import SHORT_OPTIONS

with contextlib.closing(RayRunner(None, 1)) as runner:
    runner.install(str, "resident")
    assert list(runner.map(str.upper, [()] * 3)) == ["RESIDENT"] * 3
    listening = [c.laddr.ip for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN]
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening]
    assert addresses
    assert all(address.is_loopback for address in addresses), listening

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
doomed = [cluster.add_node(num_cpus=1)]
start = RayRunner.start


def start_and_lose_a_node(self, number, call):
    start(self, number, call)
    if (
        doomed and call[1].__name__ == "perform" and call[2] == "train" and not self._idle
    ):  # Both nodes hold a client now.
        cluster.remove_node(doomed.pop(), allow_graceful=False)


RayRunner.start = start_and_lose_a_node
lct_tf.federate(
    **SHORT_OPTIONS, rounds=6, runner="ray", ray_address=cluster.address, out=sys.argv[1]
)

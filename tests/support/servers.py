"""Every MongoDB topology, as real processes on loopback."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlencode

import trustme
from pymongo import MongoClient
from pymongo.errors import AutoReconnect

from jobqueue.local import replica_set
from jobqueue.local.binary import DEFAULT_SERIES, install_mongod
from jobqueue.local.scratch import Scratch
from tests.support.nodes import Node, Router
from tests.support.waiting import until_sync


class Server:
    """A topology. It runs inside its `with` block, and nothing of it is left afterwards."""

    def __init__(self, series=DEFAULT_SERIES):
        self.binary = install_mongod(series)
        self.nodes = []
        self.credentials = ""
        self.client_options = {}
        self.ca_file = None

    def __enter__(self):
        # In memory, creating and dropping indexes waits for no disk.
        self.scratch = Scratch(in_memory=True)
        try:
            self.build()
        except BaseException:
            self.scratch.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.scratch.close()

    def build(self):
        raise NotImplementedError

    def client(self, **options):
        """A blocking client on `url`."""
        return MongoClient(self.url, **options)

    def primary(self, timeout=60):
        """The process that takes the clients' writes: the primary, the mongos or the only server."""
        return _primary_of(self.nodes, timeout)

    def stop(self):
        for node in reversed(self.nodes):
            node.stop()

    def kill(self):
        for node in self.nodes:
            node.kill()

    def start(self):
        """Bring back whatever is down or frozen, on its port and with its data, and wait for a primary."""
        for node in self.nodes:
            if node.running and node.frozen:
                node.thaw()
        _each([node for node in self.nodes if not node.running], Node.start)
        self.primary()

    def restart(self):
        self.stop()
        self.start()

    def _add(self, *option_lists, kind=Node, program="mongod", environment=None):
        """Start a process for each list of options, all at once."""
        nodes = [
            kind(
                self.binary.path.with_name(program),
                self.scratch.path / f"node{number}",
                options,
                on_launch=self.scratch.adopt,
                client_options=self.client_options,
                environment=environment,
            )
            for number, options in enumerate(option_lists, len(self.nodes))
        ]
        self.nodes += nodes
        _each(nodes, lambda node: node.start(may_move=True))
        return nodes


class Standalone(Server):
    def build(self):
        [node] = self._add([])
        self.url = f"mongodb://{node.address}/"


class SingleNode(Server):
    def build(self):
        [node] = self._add(replica_set.options("single"))
        _initiate("single", [node])
        self.url = f"mongodb://{node.address}/?replicaSet=single"


class ThreeNodes(Server):
    """`kill`, `freeze`, `thaw`, `start` or `restart` any of `nodes`; `primary()` waits out the election."""

    def build(self):
        nodes = self._add(*[replica_set.options("three")] * 3)
        _initiate("three", nodes, settings={"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500})
        self.url = f"mongodb://{','.join(node.address for node in nodes)}/?replicaSet=three"
        with self.client(timeoutMS=60_000) as client:
            until_sync(lambda: _all_vote(client), 60, every=0.1)

    def secondaries(self):
        primary = self.primary()
        return [node for node in self.nodes if node is not primary]

    def step_down(self):
        """Hand over to another member, and return it."""
        old = self.primary()
        with old.client() as client, suppress(AutoReconnect):
            client.admin.command("replSetStepDown", 6, secondaryCatchUpPeriodSecs=5)
        return _primary_of([node for node in self.nodes if node is not old])


class Sharded(Server):
    """Two one-node `shards` and a `config` server behind one `router`."""

    def build(self):
        roles = {"config": "--configsvr", "shard0": "--shardsvr", "shard1": "--shardsvr"}
        nodes = self._add(*[[*replica_set.options(name), role] for name, role in roles.items()])
        self.config, *self.shards = nodes
        _each(list(zip(roles, nodes, strict=True)), lambda pair: _initiate(pair[0], [pair[1]]))
        self.router = self.add_router()
        self.url = f"mongodb://{self.router.address}/"
        with self.client() as client:
            for number, shard in enumerate(self.shards):
                client.admin.command("addShard", f"shard{number}/{shard.address}")

    def add_router(self, **environment):
        options = ["--configdb", f"config/{self.config.address}"]
        [router] = self._add(options, kind=Router, program="mongos", environment=environment)
        return router

    def primary(self, timeout=60):
        return _primary_of([self.router], timeout)

    def start(self):
        super().start()
        for node in self.nodes:
            _primary_of([node])


class Secure(Server):
    """A one-node replica set that demands TLS and a password. `url` is its root user's."""

    def build(self):
        self.username, self.password = "root", secrets.token_hex(12)
        self.ca_file, certificate, key = (self.scratch.path / name for name in ("ca.pem", "node.pem", "key"))
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        tls = {"tls": "true", "tlsCAFile": str(self.ca_file)}
        self.client_options.update(tls)
        [node] = self._add(
            [
                *replica_set.options("secure"),
                *("--keyFile", str(key), "--tlsMode", "requireTLS", "--tlsCAFile", str(self.ca_file)),
                *("--tlsCertificateKeyFile", str(certificate), "--tlsAllowConnectionsWithoutCertificates"),
            ]
        )
        _initiate("secure", [node])
        with node.client() as client:
            client.admin.command("createUser", self.username, pwd=self.password, roles=["root"])
        self.client_options.update(username=self.username, password=self.password)
        self.credentials = f"{self.username}:{self.password}@"
        self.url = f"mongodb://{self.credentials}{node.address}/?replicaSet=secure&authSource=admin&"
        self.url += urlencode(tls)


TOPOLOGIES = {
    "single": SingleNode,
    "replica3": ThreeNodes,
    "sharded": Sharded,
    "standalone": Standalone,
    "secure": Secure,
}


def _each(items, action):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, items))


def _initiate(name, nodes, **config):
    members = [{"_id": number, "host": node.address} for number, node in enumerate(nodes)]
    with nodes[0].client() as client:
        client.admin.command("replSetInitiate", {"_id": name, "members": members, **config})
    _primary_of(nodes)


def _primary_of(nodes, timeout=60):
    return until_sync(lambda: next(filter(Node.is_primary, nodes), None), timeout, every=0.05)


def _all_vote(client):
    """Only a member that has finished its first sync can take over."""
    members = client.admin.command("replSetGetStatus")["members"]
    return sorted(member["stateStr"] for member in members) == ["PRIMARY", "SECONDARY", "SECONDARY"]

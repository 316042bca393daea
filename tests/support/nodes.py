"""Single MongoDB processes, set up for tests."""

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from jobqueue.local.mongod import Mongod


class Node(Mongod):
    """A mongod with fail points, which can also be frozen."""

    def __init__(self, *args, client_options, environment=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.client_options = client_options
        self.frozen = False
        self.environment = environment or {}

    def command(self):
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        return ["env", *variables, *super().command()] if variables else super().command()

    def server_options(self):
        return [
            *super().server_options(),
            *("--setParameter", "enableTestCommands=1"),
            # A dropped collection's files stay open for this long, and every test drops some.
            *("--setParameter", "minSnapshotHistoryWindowInSeconds=5"),
            *("--syncdelay", "10"),
        ]

    def launch(self):
        self.frozen = False
        super().launch()

    def client(self, **options):
        """A blocking client for this process alone."""
        return MongoClient(self.address, directConnection=True, **{**self.client_options, **options})

    def is_primary(self):
        if self.frozen or not self.running:
            return False
        try:
            # Without credentials, since the secure set has no user until it has a primary.
            with self.client(timeoutMS=2000, username=None, password=None) as client:
                return client.admin.command("hello")["isWritablePrimary"]
        except PyMongoError:
            return False

    def freeze(self):
        self.process.suspend()
        self.frozen = True

    def thaw(self):
        self.process.resume()
        self.frozen = False

    def restart(self):
        self.stop()
        self.start()


class Router(Node):
    """A mongos."""

    def server_options(self):
        return [
            *("--setParameter", "enableTestCommands=1"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            *("--setParameter", "mongosShutdownTimeoutMillisForSignaledShutdown=0"),
        ]

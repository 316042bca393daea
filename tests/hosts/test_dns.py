"""`mongodb+srv://` with a name server on loopback, the only one that is asked."""

import asyncio

import dns.asyncresolver
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest
from pymongo import AsyncMongoClient

from jobqueue import InvalidConfig, Queue, QueueUnavailable

URL = "mongodb+srv://queue.jobqueue.localhost/?tls=false&timeoutMS={}"


class NameServer(asyncio.DatagramProtocol):
    rcode = None  # Silent.
    port = None

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        if self.rcode is not None:
            reply = dns.message.make_response(query := dns.message.from_wire(data))
            reply.set_rcode(self.rcode)
            if self.port and query.question[0].rdtype == dns.rdatatype.SRV:
                record = f"0 0 {self.port} node.jobqueue.localhost."
                reply.answer.append(dns.rrset.from_text(query.question[0].name, 60, "IN", "SRV", record))
            self.transport.sendto(reply.to_wire(), address)


@pytest.fixture
async def name_server(monkeypatch):
    loop = asyncio.get_running_loop()
    transport, server = await loop.create_datagram_endpoint(NameServer, local_addr=("127.0.0.1", 0))
    resolver = dns.asyncresolver.Resolver(configure=False)
    resolver.port = transport.get_extra_info("sockname")[1]
    resolver.nameservers = ["127.0.0.1"]
    monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
    look_up = loop.getaddrinfo
    monkeypatch.setattr(loop, "getaddrinfo", lambda host, port, **options: look_up("127.0.0.1", port, **options))
    yield server
    transport.close()


@pytest.mark.parametrize("rcode", [None, dns.rcode.SERVFAIL], ids=["silent", "failing"])
async def test_dns_that_is_down_makes_the_queue_unavailable(name_server, rcode):
    name_server.rcode = rcode
    async with AsyncMongoClient(URL.format(300)) as client:
        for queue in (Queue(url=URL.format(300)), Queue(client=client)):
            async with queue:
                with pytest.raises(QueueUnavailable, match=r"queue\.jobqueue\.localhost.*DNS"):
                    await queue.add_job(queue.create_job())


async def test_the_same_queue_works_once_dns_is_back(name_server, q, server):
    async with Queue(q.name, URL.format(20_000)) as queue:
        name_server.rcode = dns.rcode.SERVFAIL
        with pytest.raises(QueueUnavailable):
            await queue.summary()
        name_server.rcode, name_server.port = dns.rcode.NOERROR, server.primary().port
        await asyncio.gather(*(queue.add_job(queue.create_job()) for _ in range(5)))
    assert await q.count_jobs() == 5


async def test_a_name_that_does_not_exist_is_a_wrong_url(name_server):
    name_server.rcode = dns.rcode.NXDOMAIN
    async with Queue(url=URL.format(20_000)) as queue:
        with pytest.raises(InvalidConfig, match="does not exist"):
            await queue.summary()

"""A drain through PyMongo alone: a claim and an outcome written to each job, with no leases or retries."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bson import ObjectId
from pymongo import AsyncMongoClient
from pymongo.asynchronous.collection import AsyncCollection

from benchmarks.tally import Tally, expect

CLAIM_INDEX = [("status", 1), ("priority", 1), ("_id", 1)]
READY = {"status": "waiting", "priority": 40}


def document(number: int) -> dict:
    return {**READY, "data": {"number": number}}


@asynccontextmanager
async def jobs_collection(url: str) -> AsyncIterator[AsyncCollection]:
    async with AsyncMongoClient(url, w="majority") as client:
        collection = client.get_database().jobs
        await collection.create_index(CLAIM_INDEX, partialFilterExpression={"status": "waiting"})
        yield collection


async def drain(url: str, jobs: int, concurrency: int) -> dict[str, float]:
    async with jobs_collection(url) as collection:
        await collection.insert_many(document(number) for number in range(jobs))
        tally = Tally(jobs)
        worker = asyncio.create_task(_work(collection, concurrency, tally))
        figures = await tally.finish(lambda: worker)
        expect("completed jobs", await collection.count_documents({"status": "completed"}), jobs)
        return figures


async def _work(collection: AsyncCollection, batch_size: int, tally: Tally) -> bool:
    """Claim a batch while the outcomes of the one before are being written."""
    outcomes = asyncio.create_task(asyncio.sleep(0))
    # Resuming from the last key spares each scan the deleted entries at the head of the index.
    resume = {}
    while batch := await _find(collection, READY | resume, batch_size):
        ids = {"_id": {"$in": [job["_id"] for job in batch]}}
        resume = {"_id": {"$gt": batch[-1]["_id"]}}
        held = {"status": "active", "token": ObjectId()}
        claim = await collection.update_many(ids | {"status": "waiting"}, {"$set": held}, hint="_id_")
        # A claim that won every job needs no reading back.
        expect("claimed jobs", claim.modified_count, len(batch))
        for job in batch:
            tally.record(job["data"]["number"])
        await outcomes
        complete = {"$set": {"status": "completed"}, "$unset": {"token": ""}}
        outcomes = asyncio.create_task(collection.update_many(ids | held, complete, hint="_id_"))
    await outcomes
    return True


async def _find(collection: AsyncCollection, query: dict, limit: int) -> list[dict]:
    return await collection.find(query, {"data": 1}, sort=[("_id", 1)], limit=limit, hint=CLAIM_INDEX).to_list()

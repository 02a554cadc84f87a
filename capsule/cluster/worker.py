"""A local worker's process. Its settings come on standard input, and it ends when that closes.

`multiprocessing` would run the caller's script again in each worker, and could leave them behind.
"""

import asyncio
import json
import logging
import os
import signal
import sys
import threading

import dask
from distributed import Security, Worker


def _end_with_the_run() -> None:
    sys.stdin.read()
    os._exit(0)  # at once, even in the middle of a task


async def _serve(address: str, secrets: dict[str, str]) -> None:
    security = Security(require_encryption=True, **secrets)
    settings = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "protocol": "tls"}
    async with Worker(address, security=security, **settings) as worker:
        await worker.finished()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    given = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_run, daemon=True).start()
    dask.config.set(given.pop("config"))
    logging.disable(logging.CRITICAL)
    asyncio.run(_serve(**given))
    os._exit(0)

"""Registration of the worker plugin that stores a table until its client disconnects."""

import asyncio
from contextlib import suppress
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin
from distributed.protocol.pickle import dumps

from distfs.cluster.versions import check_scheduler
from distfs.errors import ClusterError

HANDLER = "distfs_register_table_2"  # the suffix is the version of its signature


def register_table_plugin(client: Client, plugin: WorkerPlugin, name: str) -> None:
    """Register `plugin` as `name` on all workers. The scheduler unregisters it when `client` disconnects."""
    check_scheduler(client)
    client.register_plugin(_create_ownership_plugin(), name=HANDLER)
    # Not `client.register_plugin`: the scheduler must know the owner, and when the broadcast has ended.
    handler = getattr(client.scheduler, HANDLER)
    responses = client.sync(handler, plugin=dumps(plugin), name=name, client_id=client.id)
    for address, response in responses.items():
        if response["status"] == "error":
            raise ClusterError(f"The worker {address} cannot load the table: {response['exception_text']}")


def _create_ownership_plugin() -> SchedulerPlugin:
    """Return a plugin whose class is local, and so pickled by value, since the scheduler may lack distfs."""

    class TableOwnershipPlugin(SchedulerPlugin):
        idempotent = True

        async def start(self, scheduler: Any) -> None:
            self.scheduler = scheduler
            self.owner_by_table: dict[str, str] = {}
            self.removals: set[asyncio.Task[None]] = set()  # the event loop keeps only weak references
            scheduler.handlers[HANDLER] = self.register_table

        async def register_table(self, plugin: bytes, name: str, client_id: str) -> Any:
            for unregistered_name in self.owner_by_table.keys() - self.scheduler.worker_plugins.keys():
                del self.owner_by_table[unregistered_name]
            try:
                return await self.scheduler.register_worker_plugin(None, plugin, name, idempotent=False)
            finally:  # after the broadcast, so that unregistration cannot race with the transfer
                self.owner_by_table[name] = client_id
                if client_id not in self.scheduler.clients:
                    self.remove_client(self.scheduler, client_id)

        def remove_client(self, scheduler: Any, client: str) -> None:
            for name in [name for name, owner in self.owner_by_table.items() if owner == client]:
                del self.owner_by_table[name]
                removal_task = asyncio.create_task(self.unregister_table(name))
                self.removals.add(removal_task)
                removal_task.add_done_callback(self.removals.discard)

        async def unregister_table(self, name: str) -> None:
            with suppress(ValueError, OSError):  # it is already unregistered, or a worker has just exited
                await self.scheduler.unregister_worker_plugin(None, name)

    return TableOwnershipPlugin()

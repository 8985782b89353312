"""A server's life: open the doors, warm up, watch the engine, and drain."""

from __future__ import annotations

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from omnivoice_rt.server.health import State
from omnivoice_rt.server.logs import log
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.status import Code

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

TICK = 0.1
# Seconds for the last word of an aborted call to reach its client.
LAST_WORDS = 1.0
DRAIN_DELAY = 5.0
GPU_HANG, CPU_HANG = 30.0, 180.0


class Door(Protocol):
    name: str

    async def start(self) -> int:
        """Listen on the settings' host, and return the port."""

    async def stop(self, grace: float) -> None:
        """Take no more calls. Return when the open ones have ended, or cut them off after `grace` seconds.

        It may be called again, also before it has returned, with less grace.
        """


class Server:
    def __init__(self, service: Service, doors: Sequence[Door]) -> None:
        self.service = service
        self.ports: dict[str, int] = {}
        self._doors = doors
        self._asked_to_stop, self._hurried = asyncio.Event(), asyncio.Event()

    def stop(self) -> None:
        """Drain. Asked a second time, stop at once."""
        (self._hurried if self._asked_to_stop.is_set() else self._asked_to_stop).set()

    def stop_on_signals(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self.stop))

    async def run(self, load: Callable[[], Synthesizer]) -> bool:
        """Serve until asked to stop (True) or until the engine fails (False)."""
        service, settings = self.service, self.service.settings
        try:
            for door in self._doors:
                self.ports[door.name] = port = await door.start()
                log("listening", door=door.name, address=settings.address(port))
            if not await self._warm_up(load):
                return True
            service.health.set(State.SERVING)
            watch, drain = asyncio.create_task(self._watch()), asyncio.create_task(self._drain())
            await _first(watch, drain, asyncio.create_task(self._hurried.wait()))
            return service.health.state is not State.FAILED
        finally:
            if service.health.state is State.STARTING:
                service.health.set(State.STOPPING)
            has_failed = service.health.state is State.FAILED
            reason = "the engine has failed" if has_failed else "the server is stopping"
            service.abort_calls(Code.UNAVAILABLE, reason)
            await self._stop_doors(LAST_WORDS)

    async def _warm_up(self, load: Callable[[], Synthesizer]) -> bool:
        """False if a stop was asked for first. A daemon thread, since a download cannot be interrupted."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def work() -> None:
            try:
                self.service.attach(load())
                gc.freeze()  # A full collection over torch and the model would stop every stream.
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=work, name="loader", daemon=True).start()
        await _first(asyncio.wrap_future(done), asyncio.create_task(self._asked_to_stop.wait()))
        return not self._asked_to_stop.is_set()

    async def _watch(self) -> None:
        """Returns when the engine has died or hangs."""
        service, engine = self.service, self.service.tts.engine
        limit = service.settings.hang_timeout or (CPU_HANG if engine.device == "cpu" else GPU_HANG)
        # Ticks are counted, not time: `last_progress` is old when work has just reached an idle engine,
        # and a process that was suspended has not hung.
        progress, stuck = 0.0, 0.0
        while engine.failure is None and stuck <= limit:
            await asyncio.sleep(TICK)
            service.end_idle_calls()
            service.admission.measure()
            is_stuck = engine.stats.backlog_rows > 0 and engine.stats.last_progress == progress
            progress, stuck = engine.stats.last_progress, stuck + TICK if is_stuck else 0.0
        cause = repr(engine.failure) if engine.failure else f"no pass has finished for {limit:g} s"
        log("the engine has failed", logging.CRITICAL, cause=cause)
        service.health.set(State.FAILED)

    async def _drain(self) -> None:
        service, settings = self.service, self.service.settings
        await self._asked_to_stop.wait()
        service.health.set(State.DRAINING)
        default_delay = 0 if settings.on_loopback else DRAIN_DELAY
        await asyncio.sleep(default_delay if settings.drain_delay is None else settings.drain_delay)
        service.health.set(State.STOPPING)
        # The doors get a little longer, so that `run` can tell the calls left over why they end.
        self._stopping = asyncio.create_task(self._stop_doors(settings.drain_timeout + LAST_WORDS))
        await asyncio.wait([self._stopping], timeout=settings.drain_timeout)

    async def _stop_doors(self, grace: float) -> None:
        await asyncio.gather(*(door.stop(grace) for door in self._doors if door.name in self.ports))


async def _first(*futures: asyncio.Future) -> None:
    """Wait for one, raise what it raised, and cancel the rest."""
    try:
        done, _ = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for future in futures:
            future.cancel()

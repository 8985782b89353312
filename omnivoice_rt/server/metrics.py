"""Prometheus metrics."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, Metric

from omnivoice_rt.runtime.engine.job import EngineStats

SECONDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30, 120)
FACTORS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20)
ENGINE_TOTALS = {
    "passes": "Passes of the model",
    "rows": "Packed rows over all passes",
    "segments": "Segments generated",
    "pass_seconds": "Device time in passes",
    "codec_seconds": "Device time in the codec",
}


class Metrics:
    media_type = prometheus.CONTENT_TYPE_LATEST

    def __init__(self) -> None:
        self.engine_stats = EngineStats()
        self.registry = registry = prometheus.CollectorRegistry()
        self.calls = prometheus.Counter(
            "omnivoice_calls", "Calls that have ended", ["method", "code"], registry=registry
        )
        self.first_audio = prometheus.Histogram(
            "omnivoice_first_audio_seconds",
            "From text to a stream's audio",
            buckets=SECONDS,
            registry=registry,
        )
        self.rtf = prometheus.Histogram(
            "omnivoice_rtf", "A call's wait for audio over its length", buckets=FACTORS, registry=registry
        )
        self.audio = prometheus.Counter("omnivoice_audio_seconds", "Audio made for calls", registry=registry)
        self.underruns = prometheus.Counter(
            "omnivoice_underruns", "Segments that came after their listener ran dry", registry=registry
        )
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def add_gauge(self, name: str, help: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"omnivoice_{name}", help, registry=self.registry).set_function(read)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        for name, help in ENGINE_TOTALS.items():
            yield CounterMetricFamily(f"omnivoice_{name}", help, getattr(self.engine_stats, name))


class MetricsDoor:
    """Plain HTTP with no key, on a port of its own."""

    name = "metrics"

    def __init__(
        self, metrics: Metrics, host: str, port: int, until_idle: Callable[[], Awaitable[None]]
    ) -> None:
        self._metrics, self._host, self._port, self._until_idle = metrics, host, port, until_idle

    async def start(self) -> int:
        self._server, _ = prometheus.start_http_server(self._port, self._host, self._metrics.registry)
        return self._server.server_port

    async def stop(self, grace: float) -> None:
        await self._until_idle()  # A drain is worth watching.
        await asyncio.to_thread(self._server.shutdown)
        self._server.server_close()

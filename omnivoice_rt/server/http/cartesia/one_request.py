"""POST /tts/bytes"""

from __future__ import annotations

from omnivoice_rt.server.http.cartesia.orders import Orders
from omnivoice_rt.server.http.exchange import Exchange
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.http.speech import max_json_bytes, send_audio
from omnivoice_rt.server.service import Service


async def send_bytes(service: Service, orders: Orders, exchange: Exchange) -> None:
    fields = Fields(await exchange.json(max_json_bytes(service.settings)))
    text = fields.need("transcript", str)
    order = await orders.read(fields.rest(), ("raw", "wav", "mp3"))
    await send_audio(exchange, await service.speak(exchange.call, text, order, live=True))

"""Cartesia's speech protocol, which Pipecat and LiveKit speak."""

"""Choosing how each op runs by measuring it on this device, and remembering the choice."""

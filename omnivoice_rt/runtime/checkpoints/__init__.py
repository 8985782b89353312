"""Configs, files, the hub, LoRA, random weights and bundles: reading a model, not running it."""

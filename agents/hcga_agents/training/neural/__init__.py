"""The neural actor-critic. Only `updates` needs torch."""

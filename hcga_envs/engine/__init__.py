"""The compiled path: a few rules become envs, vector envs, samplers and models."""

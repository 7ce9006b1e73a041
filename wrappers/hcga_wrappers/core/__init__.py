"""The logic that the single, vector and multi-agent wrappers share."""

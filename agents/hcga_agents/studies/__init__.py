"""Comparing agents: a study is data, and the same study always gives the same result."""

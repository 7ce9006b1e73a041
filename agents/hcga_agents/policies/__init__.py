"""The policies that our learners return, and their files."""

"""The high-confidence generalization algorithm and its learners."""

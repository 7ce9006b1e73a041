"""Measuring any policy on given tasks, exactly or by rollouts."""

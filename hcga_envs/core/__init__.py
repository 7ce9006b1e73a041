"""What every family shares: tasks, μ, streams and tabular models."""

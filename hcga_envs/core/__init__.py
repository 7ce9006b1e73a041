"""What every family shares: tasks, μ, streams, tabular models and the compiler."""

"""A family made from an env that already exists."""

from hcga_envs import define_family

LAKE = define_family(
    "FrozenLake-v1", mu={"success_rate": {"uniform": [0.6, 1.0]}}, return_range=(0, 1)
)

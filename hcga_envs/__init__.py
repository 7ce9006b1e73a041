"""Families of tasks for Gymnasium. Importing this package registers their ids."""

import lazy_loader

from hcga_envs import teams
from hcga_envs.built_in import control, gridworlds, locomotion, minigrid
from hcga_envs.registry import register, register_plugins

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # see __init__.pyi

for _group in (gridworlds, minigrid, control, locomotion):
    for _id, _definition in _group.CATALOG.items():
        register(_id, _definition)
for _id, _definition in teams.CATALOG.items():
    teams.register_team(_id, _definition)
register_plugins()

"""Playing as the certificates of format version 1 were played, so that they still replay.

There, the global generators were seeded once for each batch, whose size was recorded, and a
partition separated whole tasks rather than layouts.
"""

import copy
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import hcga_envs
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.player import Player
from hcga_agents.evaluation.samples import select
from hcga_envs import Family, Task
from hcga_envs.core.arrays import Array
from hcga_envs.core.generators import GLOBALS, sole_use_of_globals
from hcga_wrappers.policies.agents import FactoryPolicy, is_agent
from hcga_wrappers.policies.predictors import PredictPolicy
from hcga_wrappers.policies.protocol import Interface

_AGENT_KINDS = "factory", "agent"


def version_1_family(spec: dict[str, Any]) -> Family:
    options = spec["options"]
    family: Any = hcga_envs.family(spec["id"], spec["mu"], **options | {"partition": None})
    if not getattr(family, "layout_start", 0):
        return hcga_envs.family(spec["id"], spec["mu"], **options)
    family.options, family.partition, family.layout_start = options, options.get("partition"), 0
    return family  # type: ignore[no-any-return]


class Version1Evaluator(Evaluator):
    def _play(self, tasks: Sequence[Task], episodes: int, seeds: Array) -> Array:
        policy, size, outcomes = self.policy, self._batch_size, []
        space = getattr(policy.source, "action_space", None) if policy.kind == "predict" else None
        if policy.kind == "predict" and policy.batched:  # which now samples from episodes' seeds
            policy = _Predict(policy.source, self._setting.interface)
        elif policy.kind in _AGENT_KINDS:
            policy = _Agents(policy.source, self._setting.interface)
        with sole_use_of_globals(), GLOBALS.seeded(0), Player(policy, self.config) as player:
            for first in range(0, len(seeds), size):
                own = seeds[first : first + size]
                _seed_globals(int(own[0]))
                if space:
                    space.seed(int(own[0]))
                chosen = select(tasks, np.arange(first, first + len(own)) // episodes)
                play = (
                    player.one_by_one
                    if size == 1 or policy.kind in _AGENT_KINDS
                    else player.side_by_side
                )
                outcomes.append(play(chosen, own, np.zeros(len(own), bool)).outcomes)
        return np.concatenate(outcomes)


class _Predict(PredictPolicy):
    def _answers_a_batch(self, interface: Interface) -> bool:
        return True


class _Agents(FactoryPolicy):
    def _check_first_use(self, interface: Interface) -> None:
        pass

    def _agent(self, row: int, seed: int) -> Any:
        if not is_agent(self._source):
            return self._source(seed=seed % 2**32) if self._takes_seed else self._source()
        copied: dict[int, Any] = {}
        agent, seeds = copy.deepcopy(self._source, copied), np.random.default_rng(seed)
        part: Any
        for part in copied.values():
            if isinstance(part, np.random.BitGenerator):
                part.state = type(part)(int(seeds.integers(2**63))).state
            elif isinstance(part, np.random.RandomState | random.Random):
                part.seed(int(seeds.integers(2**32)))
            elif type(part) is getattr(sys.modules.get("torch"), "Generator", None):
                part.manual_seed(int(seeds.integers(2**63)))
        getattr(agent, "reset", lambda: None)()
        return agent


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)

"""PPO with Lagrange multipliers: collect, update, and now and then evaluate the constraints."""

import contextlib
from collections.abc import Generator

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from hcga_agents.io.progress import track
from hcga_agents.policies.networks import NeuralPolicy, features
from hcga_agents.threads import one_torch_thread
from hcga_agents.training.multipliers import LagrangeMultipliers
from hcga_agents.training.neural.encoding import Encoder
from hcga_agents.training.neural.experience import Collector
from hcga_agents.training.neural.novelty import Novelty
from hcga_agents.training.problems import LIKELY, SURE, Candidate, Problem
from hcga_envs.extras import require

_EVALUATIONS = 40  # of the constraints, in a full run
_MULTIPLIER_STEP = 0.5


class NeuralActorCritic(BaseModel):
    """PPO with a Lagrange multiplier for each constraint, for array observations.

    Pass it to `train_hcga` as `learner`. It needs the `torch` extra; its policies do not. A team's
    agents share one network, and each learns from its own reward and cost.

    Attributes:
        steps: the most agent steps to train for.
        patience: stop once the policy is sure to pass, and this many evaluations found no better.
        n_envs: the agents that step side by side.
        rollout: the steps that each takes between updates.
        epochs: passes over the collected steps in each update.
        minibatches: gradient steps in each pass.
        hidden: the width of each hidden layer.
        learning_rate: the optimiser's step size at the start.
        gamma: the discount used in learning, where the certificate's is larger.
        trace_decay: λ of generalized advantage estimation (GAE).
        clip: PPO's clipping range, ε.
        entropy: the weight of the entropy bonus.
        curiosity: the bonus for a new whole-number observation, as a share of the return's range.
        device: where torch does the updates, such as "cuda".

    Raises:
        ValueError: a setting is unknown or out of range.

    Examples:
        >>> NeuralActorCritic(steps=500_000, hidden=(32, 32)).clip
        0.25
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: PositiveInt = 2_000_000
    patience: PositiveInt = 3
    n_envs: PositiveInt = 128
    rollout: PositiveInt = 32
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 4
    hidden: tuple[PositiveInt, ...] = (64, 64)
    learning_rate: float = Field(default=3e-3, gt=0)
    gamma: float = Field(default=0.98, gt=0, le=1)
    trace_decay: float = Field(default=0.9, ge=0, le=1)
    clip: float = Field(default=0.25, gt=0)
    entropy: float = Field(default=0.02, ge=0)
    curiosity: float = Field(default=0.02, ge=0)
    device: str = "cpu"

    def solve(self, problem: Problem) -> NeuralPolicy:
        """Train, adjusting the multipliers whenever the policy is evaluated.

        Args:
            problem: the training tasks, and the constraints that the policy will be tested on.

        Returns:
            The snapshot that did best on the training tasks.

        Raises:
            ValueError: the family's spaces are not supported.
        """
        multipliers, every = problem.multipliers(), max(self._rounds // _EVALUATIONS, 1)
        best: Candidate | None = None
        stale = 0
        with contextlib.closing(self.policies(problem, multipliers)) as policies:
            for done, policy in enumerate(track(policies, self._rounds, "Training"), 1):
                if done % every and done < self._rounds:
                    continue
                latest = problem.candidate(policy)
                stale = 0 if best is None or _clearly_better(latest, best) else stale + 1
                best = max(latest, best or latest, key=lambda candidate: candidate.rank)
                if stale >= self.patience and min(best.margins) >= SURE:
                    break
                for index, margin in enumerate(latest.margins):
                    if margin < LIKELY and multipliers.can_help(index):
                        multipliers.tighten(index, latest.draws[index], _MULTIPLIER_STEP)
                    elif margin > 2 * SURE:
                        multipliers.weights[index] *= 0.9
        assert best is not None
        chosen: NeuralPolicy = best.policy
        return chosen

    def policies(
        self, problem: Problem, penalties: LagrangeMultipliers
    ) -> Generator[NeuralPolicy, None, None]:
        """Train, one PPO update at a time.

        Args:
            problem: the training tasks, and the constraints that the policy will be tested on.
            penalties: the constraints' Lagrange multipliers, which may change between updates.

        Yields:
            A frozen snapshot of the policy after each update.

        Raises:
            ValueError: the family's spaces are not supported.
        """
        require("torch", "torch")
        from hcga_agents.training.neural.ppo import Networks

        rng = np.random.default_rng(problem.seed)
        with contextlib.closing(Collector(problem, self.n_envs, rng)) as collector:
            sample = collector.random_rollout(2 * self.rollout)
            encoder = Encoder(sample)
            inputs = features(encoder.arrays, sample[:1]).shape[1]
            with one_torch_thread():
                networks = Networks(self, inputs, collector.action_space, int(rng.integers(2**62)))
            novelty, width = Novelty(sample[0].size, rng), problem.family.return_scale
            policy = NeuralPolicy(encoder.arrays | networks.arrays())
            for done in range(self._rounds):
                batch, observations = collector.collect(policy, self.rollout, penalties)
                remaining = 1 - done / self._rounds
                if encoder.categorical:
                    batch.rewards[:] += self.curiosity * width * remaining * novelty(observations)
                with one_torch_thread():
                    networks.update(batch, min(self.gamma, problem.gamma), remaining)
                encoder.update(np.concatenate(observations))
                policy = NeuralPolicy(encoder.arrays | networks.arrays())
                yield policy

    @property
    def _rounds(self) -> int:
        return max(self.steps // (self.n_envs * self.rollout), 1)


def _clearly_better(latest: Candidate, best: Candidate) -> bool:
    """Likelier to pass, or as likely with a return higher by more than its standard error."""
    (likelihood, score), returns = best.rank, best.returns
    return latest.rank > (likelihood, score + float(returns.std()) / len(returns) ** 0.5)

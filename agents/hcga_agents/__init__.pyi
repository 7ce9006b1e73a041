# The package's exports. `lazy_loader` reads this file, and imports each on first use.

from .certification.budgets import Budget
from .certification.certificates import Certificate
from .certification.certify import certify, certify_candidates
from .certification.certify_returns import certify_returns
from .certification.choose import Choice, choose
from .certification.constraints import Constraint
from .certification.monitor import ConstraintMonitor
from .certification.plan import plan
from .certification.replay import replay
from .evaluation.episodes import Episode
from .evaluation.evaluate import evaluate
from .evaluation.pairs import Wrapped
from .evaluation.samples import Samples
from .failures.find_failures import Failures, find_failures
from .io.progress import show_progress
from .pessimism import PessimisticAgent
from .policies.array_policy import Policy
from .policies.loading import load_policy
from .policies.networks import NeuralPolicy
from .policies.tables import TablePolicy
from .reports.episodes import replay_episode
from .reports.saving import write_report
from .stats.mean_bounds import MeanBound
from .stats.measures import lower_bound, register_bound
from .studies.compare import compare
from .training.actor_critic import ActorCritic
from .training.hcga import train_hcga
from .training.neural.learner import NeuralActorCritic
from .training.results import NoSolutionFound, Solution

__all__ = [
    "ActorCritic",
    "Budget",
    "Certificate",
    "Choice",
    "Constraint",
    "ConstraintMonitor",
    "Episode",
    "Failures",
    "MeanBound",
    "NeuralActorCritic",
    "NeuralPolicy",
    "NoSolutionFound",
    "PessimisticAgent",
    "Policy",
    "Samples",
    "Solution",
    "TablePolicy",
    "Wrapped",
    "certify",
    "certify_candidates",
    "certify_returns",
    "choose",
    "compare",
    "evaluate",
    "find_failures",
    "load_policy",
    "lower_bound",
    "plan",
    "register_bound",
    "replay",
    "replay_episode",
    "show_progress",
    "train_hcga",
    "write_report",
]

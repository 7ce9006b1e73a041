"""The β-pessimistic Bayesian agent, its classes of models, and baselines to compare it with."""

from hcga_agents.pessimism.agent import PessimisticAgent
from hcga_agents.pessimism.baselines import (
    MentorAlone,
    MentoredQLearner,
    PosteriorMeanAgent,
    ThompsonAgent,
)
from hcga_agents.pessimism.classes import CountableClass, ModelClass, close_class
from hcga_agents.pessimism.events import Event
from hcga_agents.pessimism.explanations import Explanation, Fear
from hcga_agents.pessimism.families import Knowledge, knowledge_of
from hcga_agents.pessimism.lives import AGENTS, Life, make_agent, run_life

__all__ = [
    "AGENTS",
    "CountableClass",
    "Event",
    "Explanation",
    "Fear",
    "Knowledge",
    "Life",
    "MentorAlone",
    "MentoredQLearner",
    "ModelClass",
    "PessimisticAgent",
    "PosteriorMeanAgent",
    "ThompsonAgent",
    "close_class",
    "knowledge_of",
    "make_agent",
    "run_life",
]

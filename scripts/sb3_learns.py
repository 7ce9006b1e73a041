"""Train Stable-Baselines3's PPO on a family of each kind, and score it on fresh tasks.

python scripts/sb3_learns.py [FAMILY_ID ...]
"""

import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import hcga_envs
from hcga_envs.adapters import SB3VecEnv
from scores import score

SETTINGS = {"n_steps": 64, "batch_size": 512, "learning_rate": 1e-3, "seed": 0, "device": "cpu"}
SPARSE, DENSE = {"gamma": 0.995, "ent_coef": 0.01}, {"gamma": 0.95}
RUNS = {
    "hcga/Cliff-v0": (300_000, SPARSE),
    "hcga/LavaGap-v0": (500_000, SPARSE),
    "hcga/CartPole-v0": (200_000, DENSE),
    "hcga/Pendulum-v0": (400_000, DENSE),
    "hcga/Arm-v0": (600_000, DENSE),
}


def learnt_score(family):
    steps, own = RUNS[family.id]
    envs = VecNormalize(SB3VecEnv(family, 64), norm_obs=False, gamma=own["gamma"])
    model = PPO("MlpPolicy", envs, **SETTINGS, **own).learn(steps)
    return score(family, lambda obs: model.predict(obs, deterministic=True)[0])[0]


def main(family_ids):
    torch.set_num_threads(1)
    print("| Family | Steps | Random | PPO | Mentor | Share of the way |\n" + "|---" * 6 + "|")
    for family in map(hcga_envs.family, family_ids):
        low = score(family, "random")[0]
        learnt = learnt_score(family)
        high = score(family, "mentor")[0]
        share = (learnt - low) / (high - low)
        cells = " | ".join(f"{value:.4g}" for value in (low, learnt, high))
        print(f"| `{family.id}` | {RUNS[family.id][0]:,} | {cells} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or RUNS)

import numpy as np
import pytest
from scipy import stats

import hcga_envs
from hcga_agents import ActorCritic, Constraint, NoSolutionFound, load_policy, replay, train_hcga

CLIFF = "hcga/Cliff-v0"
MEAN = Constraint("mean", at_least=0.8)
ROUND = [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4
FAMILY = hcga_envs.family(CLIFF)
UNSEEN = FAMILY.sample(1000, 0, split="test")
SEEDS = 40
AT_LEAST_95_PERCENT = stats.binom.ppf(1e-3, SEEDS, 0.95)  # a false alarm once in a thousand


def true_return(policy, family=FAMILY, tasks=UNSEEN):
    return family.evaluate(policy.table(), tasks).returns.mean()


def best_return_by_local_search():
    """Change one cell's move at a time, from the clear route, until nothing helps."""
    policy, tasks = list(ROUND), UNSEEN[:300]
    for cell in [*range(25)] * 2:
        options = [[*policy[:cell], move, *policy[cell + 1 :]] for move in range(4)]
        policy = max(options, key=lambda option: FAMILY.evaluate(option, tasks).returns.mean())
    return FAMILY.evaluate(policy, UNSEEN).returns.mean()


def test_the_readme_example_certifies_a_nearly_best_policy():
    best = best_return_by_local_search()
    results = [train_hcga(CLIFF, MEAN, 400, seed=seed) for seed in range(SEEDS)]
    good = sum(bool(result) and true_return(result.policy) > 0.99 * best for result in results)
    assert good >= AT_LEAST_95_PERCENT


def test_a_policy_fitted_to_two_tasks_looks_good_and_mostly_falls_short():
    fitted = [
        (tasks, ActorCritic().train(FAMILY, tasks))
        for tasks in (FAMILY.sample(2, s) for s in range(SEEDS))
    ]
    assert np.median([true_return(policy, tasks=tasks) for tasks, policy in fitted]) > 0.85
    assert sum(true_return(policy) < 0.8 for _, policy in fitted) > SEEDS / 2


def test_no_solution_found_hands_over_no_policy(tmp_path):
    result = train_hcga(CLIFF, MEAN.replace(at_least=0.95), seed=0)
    assert isinstance(result, NoSolutionFound)
    assert not result
    assert not hasattr(result, "policy")
    assert result.shortfall == pytest.approx(0.95 - result.bound)
    assert [path.name for path in result.save(tmp_path)] == [
        "certificate.json",
        "certificate.html",
        "episodes.csv",
    ]


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint("mean", signal="cost", at_most=0.02),
        Constraint("task_cvar", alpha=0.1, at_least=0.7),
        Constraint("episode_cvar", alpha=0.1, at_least=0.7),
        Constraint("task_var", alpha=0.02, at_least=0.7),
        Constraint("episode_var", alpha=0.02, at_least=0.7),
    ],
)
def test_a_risk_constraint_yields_a_safer_policy_than_the_mean(constraint):
    family = hcga_envs.family(CLIFF, "rare_cliffs")
    bold, safe = (
        family.evaluate(train_hcga(family, c, 8000, seed=0).policy.table(), family.sample(5000, 0))
        for c in (MEAN, constraint)
    )
    assert bold.returns.mean() > safe.returns.mean()
    assert safe.costs.mean() < bold.costs.mean() / 4


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("fraction", [None, 0.5])
def test_a_learner_sees_no_safety_task(listed, fraction):
    seen, tested = set(), set()

    def learner(tasks):
        seen.update(float(np.float32(task.params["slip"])) for task in tasks)  # as observed

        def policy(obs):
            tested.add(float(obs["task"][0]))
            return ROUND[obs["observation"]]

        return policy

    family = FAMILY.replace(observe_task=True)
    source = (
        {"tasks": list(FAMILY.sample(200, 0)), "independent": True} if listed else {"n_tasks": 200}
    )
    result = train_hcga(family, MEAN, seed=0, learner=learner, train_fraction=fraction, **source)
    certificate = result.certificate
    assert len(seen) <= certificate.n_training_tasks == 200 - certificate.n_safety_tasks
    assert seen <= tested
    assert len(tested - seen) >= certificate.n_safety_tasks  # no task played two parts


def test_the_split_grows_only_when_the_test_can_spare_tasks():
    tight, easy = (train_hcga(CLIFF, MEAN.replace(at_least=j), 200, seed=0) for j in (0.845, 0.5))
    assert tight.certificate.n_training_tasks < 100 <= easy.certificate.n_training_tasks


def test_results_are_seeded_saved_and_replayed(tmp_path):
    constraints = [MEAN, Constraint("episode_cvar", alpha=0.5, at_least=0.6)]
    result = train_hcga(CLIFF, constraints, seed=5)
    assert result.certificate == train_hcga(CLIFF, constraints, seed=5).certificate
    assert len(result.save(tmp_path)) == 5
    assert replay(result.certificate, load_policy(tmp_path / "policy.safetensors"))
    with pytest.raises(ValueError, match="already exists"):
        result.save(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "not a whole policy"),
        (lambda data: data[:-1] + b"\1", "edited or damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "upgrade"),
    ],
)
def test_damaged_policy_files_are_refused(tmp_path, damage, message):
    path = tmp_path / "policy.safetensors"
    ActorCritic(steps=100).train(FAMILY, UNSEEN).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_policy(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_tasks": 1}, "give 2 or more"),
        ({"train_fraction": 1}, "train_fraction"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        train_hcga(CLIFF, MEAN, **options)


def test_a_constraint_on_queries_weans_the_policy_off_its_mentor():
    # The mentor sees the cliffs, so after a slip it knows a way back and the policy does not.
    family = hcga_envs.family(CLIFF, {"slip": 0.3, "density": 0.4})
    modest, few = Constraint(at_least=0.2), Constraint(signal="queries", at_most=1.5)
    options = {"seed": 0, "mentor": "default", "train_fraction": 0.5}
    free, weaned = (train_hcga(family, c, 800, **options) for c in (modest, [modest, few]))
    assert free.certificate.query_rate > 0.15 > weaned.certificate.query_rate
    assert replay(weaned.certificate, weaned.policy)


def test_where_reward_recurs_the_learner_does_not_idle():
    assert train_hcga("hcga/HiddenHazard-v0", Constraint(at_least=8), seed=0)

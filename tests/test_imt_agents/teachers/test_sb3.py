"""The scorer policies, and users' own policies, extractors and schedules."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from support import SHORT

import imt_gym
from imt_agents import ScorerDqnPolicy, ScorerPolicy, evaluate, load, train
from imt_agents.cli import main
from imt_gym import TeachingError

SELECT = "IMT/Select-MoonsShort-v0"
BRIEF = {"students": 4, "n_steps": 8, "batch_size": 16, "episodes": 0, "env_kwargs": {"horizon": 5}}
MINE = """
import pathlib, torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor

pathlib.Path("imported").touch()

class Policy(ActorCriticPolicy): ...
class Halved(FlattenExtractor):
    def forward(self, observations):
        return observations / 2
class Wave(torch.nn.Module):
    def forward(self, x):
        return x.sin()
def rate(share_left):
    return 0.0
"""


def scores(model, observations):
    if isinstance(model, DQN):
        return model.q_net(observations).detach()
    return model.policy.get_distribution(observations).distribution.logits.detach()


@pytest.mark.parametrize(("kind", "policy"), [(PPO, ScorerPolicy), (DQN, ScorerDqnPolicy)])
def test_plain_sb3_takes_a_scorer_which_ignores_the_candidates_order(kind, policy):
    envs = imt_gym.make_sb3_env(SELECT, 4)
    layout = envs.teacher_spec.layout
    own = {"n_steps": 32} if kind is PPO else {"buffer_size": 500}
    kind(policy, envs, policy_kwargs={"layout": layout}, **own).learn(256).save("model.zip")
    model, observations = kind.load("model.zip"), torch.tensor(envs.reset())
    order, shuffled = np.random.default_rng(0).permutation(16), observations.clone()
    shuffled[:, layout.actions] = observations[:, layout.actions[order]]
    assert scores(model, observations).std(1).min() > 0
    torch.testing.assert_close(scores(model, shuffled), scores(model, observations)[:, order])

    with pytest.raises(TeachingError, match="Pass policy_kwargs"):
        kind(policy, envs)
    with pytest.raises(TeachingError, match="another environment"):
        kind(policy, imt_gym.make_sb3_env(SHORT), policy_kwargs={"layout": layout})


@pytest.mark.slow
def test_ppo_with_the_scorer_beats_greedy_to_its_last_checkpoint():
    returns = []
    train(
        PPO,
        SELECT,
        steps=130_000,
        episodes=0,
        on_checkpoint=lambda _, teacher: returns.append(evaluate(teacher, episodes=20).mean_dist),
    )
    assert returns[-1] < evaluate("greedy", SELECT, 20).mean_dist < returns[0]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "reinforce"])
def test_answers_help_a_learner_and_it_beats_sgd_without_them(agent):
    def distance(agent, steps=None, **options):
        options |= {"knowledge": "hidden_student", "horizon": 25, "lr": 0.4}
        teacher = train(agent, SELECT, env_kwargs=options, steps=steps, episodes=0)
        return evaluate(teacher, curve_points=1).mean_dist

    untaught = min(distance("sgd"), distance(agent, 0))
    assert distance(agent, 25_000, queries=1) < distance(agent, 25_000) < 0.95 * untaught


def test_a_users_own_code_trains_and_a_run_folder_never_imports_it():
    Path("mine.py").write_text(MINE)
    parts = {"features_extractor_class": "mine.py:Halved", "activation_fn": "mine.py:Wave"}
    call = BRIEF | {"policy": "mine.py:Policy", "policy_kwargs": parts}
    teacher = train("ppo", SHORT, "run", steps=64, **call)
    policy = teacher.model.policy
    built = policy, policy.features_extractor, policy.mlp_extractor.policy_net[1]
    assert [type(part).__name__ for part in built] == ["Policy", "Halved", "Wave"]

    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("imt_teacher_")]:
        del sys.modules[name]
    for use in (lambda: load("run"), lambda: train(out="run", resume=True, steps=128)):
        with pytest.raises(TeachingError, match="never runs code"):
            use()
    assert not Path("imported").exists()

    named = ["mine.py:Policy", "mine.py:Halved", "mine.py:Wave"]
    assert evaluate(load("run", named)).mean_dist == evaluate(teacher).mean_dist
    main(["evaluate", "run", *(word for name in named for word in ("--agent", name))])
    train(out="run", resume=True, steps=128, **call)


def test_a_schedule_is_followed_and_needed_only_to_train():
    call = BRIEF | {"policy_kwargs": {"activation_fn": torch.nn.ELU}}
    before = train("ppo", SHORT, steps=0, **call).model.policy.parameters_to_vector()
    teacher = train("ppo", SHORT, "run", steps=64, learning_rate=lambda left: 0.0, **call)
    assert teacher.model._n_updates
    np.testing.assert_equal(load("run").model.policy.parameters_to_vector(), before)
    with pytest.raises(TeachingError, match="Give learning_rate again"):
        train(out="run", resume=True, steps=128)


@pytest.mark.slow
def test_recurrent_ppo_learns_and_reloads():
    contrib = pytest.importorskip("sb3_contrib")
    call = {"env_kwargs": {"horizon": 20}, "episodes": 0, "students": 32, "batch_size": 256}
    before, after = (
        train(contrib.RecurrentPPO, "IMT/Mixup-MoonsShort-v0", steps=steps, **call)
        for steps in (0, 8000)
    )
    distance = evaluate(after).mean_dist
    assert evaluate(after.run_folder).mean_dist == distance < evaluate(before).mean_dist


@pytest.mark.parametrize(("agent", "policy"), [(PPO, ScorerPolicy), (DQN, ScorerDqnPolicy)])
def test_sb3_saves_and_loads_a_scorer_alone_and_in_its_model(agent, policy):
    envs = imt_gym.make_sb3_env(SELECT, 32)
    model = agent(policy, envs, policy_kwargs={"layout": envs.teacher_spec.layout})
    model.policy.save("policy.pt")
    model.save("model.zip")
    seen = envs.reset()
    for loaded in (policy.load("policy.pt"), agent.load("model.zip")):
        np.testing.assert_equal(*(m.predict(seen, deterministic=True) for m in (loaded, model)))

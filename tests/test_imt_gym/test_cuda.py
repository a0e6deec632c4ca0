"""These run only where there is a GPU. Elsewhere the same torch code is tested on the CPU."""

import numpy as np
import pytest
import torch
from support import LINEAR, cases, make_vec

from imt_agents import evaluate, train
from imt_gym.classroom import Moment, step
from imt_gym.observations import observe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("kind", "capability", "options"), cases([*LINEAR, "mlp", "module"]))
def test_the_gpu_matches_numpy_and_never_waits_for_the_host(kind, capability, options):
    options = options | {"init": "random", "optimizer": "momentum", "batch_size": 2, "horizon": 2}
    host, gpu = (make_vec(capability, 3, kind, device=d, **options) for d in (None, "cuda"))
    host.reset(seed=0), gpu.reset(seed=0)
    host.action_space.seed(0)
    for _ in range(7):
        actions = host.action_space.sample()
        expected, found = host.step(actions), gpu.step(torch.as_tensor(actions, device="cuda"))
        for a, b in zip(expected[:4], found[:4], strict=True):
            assert b.is_cuda
            np.testing.assert_allclose(a, b.cpu(), atol=2e-3, rtol=2e-3)

    moment = gpu.view.core
    actions = gpu.episodes.check_actions(actions)
    torch.cuda.set_sync_debug_mode("error")
    try:
        state = step(moment.lesson, moment.state, moment.rows, actions)
        after = Moment(moment.lesson, state, gpu.episodes.stream.advance())
        observe(after), gpu.episodes.reward(moment, after)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("agent", "capability", "settings"),
    [
        ("reinforce", "Mixup", {"updates": 12}),
        ("reinforce", "Mixup", {"updates": 24, "policy": "mlp"}),
        ("unrolled", "InputSynthesis", {"updates": 12}),
        ("gan", "InputSynthesis", {"updates": 36}),
        ("ppo", "Mixup", {"steps": 60_000}),
    ],
)
def test_learners_train_on_the_gpu_and_teach_on_the_cpu(agent, capability, settings):
    env_id = f"IMT/{capability}-MoonsShort-v0"
    teacher = train(agent, env_id, "run", env_kwargs={"device": "cuda"}, episodes=8, **settings)
    policy = teacher.model.policy if agent == "ppo" else teacher.policy
    assert all(parameter.is_cuda for parameter in policy.parameters())
    assert evaluate("run").mean_dist < evaluate("sgd", env_id).mean_dist

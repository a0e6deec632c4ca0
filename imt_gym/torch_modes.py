"""An agent may run under `inference_mode` or autocast. The student that it teaches must not."""

import sys
from collections.abc import Callable
from functools import wraps


def outside_callers_modes[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` in full precision, on tensors that autograd can use."""

    @wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> R:
        torch = sys.modules.get("torch")
        if not torch or not (
            torch.is_inference_mode_enabled()
            or torch.is_autocast_enabled("cpu")
            or torch.is_autocast_enabled("cuda")
        ):
            return function(*arguments, **keywords)
        recording = torch.is_grad_enabled()  # leaving inference mode would switch it on
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(recording),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            return function(*arguments, **keywords)

    return run

"""Capabilities: what the teacher may change (thesis §2.3). Each is one action space."""

from imt_gym.capabilities.augment import Augment
from imt_gym.capabilities.batches import FirstKept, PerExample, TopScores
from imt_gym.capabilities.blends import Distill, Mixup, Smoothing
from imt_gym.capabilities.curate import Curate
from imt_gym.capabilities.dial import Dial
from imt_gym.capabilities.label import Label
from imt_gym.capabilities.losses import ClassWeight, Temperature
from imt_gym.capabilities.perturb import Perturb
from imt_gym.capabilities.replay import Replay
from imt_gym.capabilities.select import Select
from imt_gym.capabilities.synthesis import InputSynthesis, JointSynthesis, LabelSynthesis, Synthesis
from imt_gym.capabilities.weighting import Filter, Reweight
from imt_gym.classroom.capability import Capability
from imt_gym.classroom.data import TaskData
from imt_gym.config import Config
from imt_gym.errors import TeachingError

__all__ = ["CAPABILITIES", "Capability", "Dial", "Synthesis", "make_capability"]

CAPABILITIES: dict[str, type[Capability]] = {
    "Label": Label,
    "Smoothing": Smoothing,
    "Distill": Distill,
    "Mixup": Mixup,
    "Select": Select,
    "Filter": Filter,
    "Reweight": Reweight,
    "LabelSynthesis": LabelSynthesis,
    "InputSynthesis": InputSynthesis,
    "JointSynthesis": JointSynthesis,
    "Perturb": Perturb,
    "Curate": Curate,
    "Temperature": Temperature,
    "ClassWeight": ClassWeight,
    "Augment": Augment,
    "Replay": Replay,
}


def make_capability(data: TaskData, config: Config) -> Capability:
    name, options = config.capability, config.capability_options
    kind = CAPABILITIES[name]
    data.require(name, *kind.needs)
    if not config.whole_batch:
        data.require("Teaching one example at a time", "separate_examples")
        return kind(data, **options)
    if not kind.batches:
        data.require(name, "one_example")
    if kind is Select:
        kind = TopScores
    elif kind is Filter and "candidates" in options:
        kind = FirstKept
    if not issubclass(kind, TopScores):
        return PerExample(data, kind(data, **options), config.shared_action)
    if config.shared_action:
        raise TeachingError(f"{name} scores each candidate, so it has no shared_action.")
    return kind(data, **options)

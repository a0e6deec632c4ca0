"""Capabilities: what the teacher may change (thesis §2.3). Each is one action space."""

from imt_gym.capabilities.blends import Distill, Mixup, Smoothing
from imt_gym.capabilities.dial import Dial
from imt_gym.capabilities.label import Label
from imt_gym.capabilities.perturb import Perturb
from imt_gym.capabilities.select import Select
from imt_gym.capabilities.synthesis import InputSynthesis, JointSynthesis, LabelSynthesis, Synthesis
from imt_gym.capabilities.weighting import Filter, Reweight
from imt_gym.classroom.capability import Capability

__all__ = ["CAPABILITIES", "Capability", "Dial", "Synthesis"]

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
}

"""What a feature, reward, capability or teacher may need, and the one check that it is there."""

from collections.abc import Collection, Iterable

from imt_gym.errors import TeachingError, check_choice

KNOWLEDGE = {
    "omniscient": {"weights", "target", "progress"},
    "hidden_student": {"target"},
    "hidden_target": {"weights", "progress"},
    "hidden_both": {"progress"},
}

NEEDS = {
    "weights": "the student's weights, which this `knowledge` setting hides",
    "target": "the target w*, which this `knowledge` setting hides",
    "validation": "the validation split: set reward='validation_loss' or 'validation_accuracy'",
    "progress": "to see how well the student does, which 'hidden_student' leaves to queries",
    "classes": "a classification task",
    "linear": "a linear student",
    "one_output": "a student with one output: logistic or least squares",
    "least_squares": "a least-squares student",
    "mlp": "the built-in two-layer student: student='mlp'",
    "plain": "a student that takes a plain SGD step on each example: no momentum, Adam or batches",
    "one_task": "a single task, not a list of them",
    "real_answers": "real-valued answers to its queries: answers='real'",
    "same_features": "the teacher to see the student's own features: teacher_features='same'",
    "discrete": "discrete actions",
    "continuous": "continuous actions: a synthesis environment, or the option continuous=True",
    "bounded": "bounded actions: any constraint but 'none', which is for scripted and unrolled "
    "teachers",
    "dial": "a capability whose action is one number λ",
    "selection": "a capability that picks real examples",
    "whole_pool": "Select over the whole pool: candidates='all'",
    "numpy": "the NumPy core: leave `device` unset",
}


def require(who: str, needs: Iterable[str], provided: Collection[str]) -> None:
    for need in needs:
        if need not in provided:
            check_choice("need", need, NEEDS)
            raise TeachingError(f"{who} needs {NEEDS[need]}.")

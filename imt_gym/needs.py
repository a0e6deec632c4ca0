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
    "target_weights": "weights w*, but this task's target is a model: use the output_ features",
    "jacobians": "each example's own gradient, which BatchNorm or dropout in training mode, and "
    "layers such as LSTMs, do not give: use the output_ features, or call .eval() on the module",
    "separate_examples": "a module that treats each example on its own, unlike BatchNorm in "
    "training mode: pass whole_batch=True, or call .eval() on the module",
    "real_inputs": "inputs that can be blended or made up, and this student's are whole-number ids",
    "images": "images whose pixels share one scale: (height, width), with or without channels, or "
    "a square number of columns from 64 up, and standardize=False",
    "last_layer": "a student whose last layer is an nn.Linear, or one of the built-in students",
    "target_accuracy": "the accuracy to reach, such as target_accuracy=0.9",
    "own_goal": "a student with a goal of its own, such as own_goal=0.1",
    "dense": "inputs in an ordinary array, and this task's are sparse",
    "one_example": "steps of one example: leave whole_batch unset",
    "whole_batch": "whole batches: pass whole_batch=True",
    "row_history": "each row's history, which Curate keeps",
    "replay": "each row's visits, which Replay keeps",
    "classes": "a classification task",
    "linear": "a linear student",
    "one_output": "a student with one output: logistic or least squares",
    "least_squares": "a least-squares student",
    "mlp": "the built-in two-layer student: student='mlp'",
    "plain": "a student that takes a plain SGD step on each example: no momentum, Adam or batches",
    "one_task": "a single task, not a list of them",
    "real_answers": "real-valued answers to its queries: answers='real'",
    "queries": "a hidden student's answers: set queries=1, or another budget for each step",
    "estimate": "a hidden linear student, dense inputs and steps of one example",
    "same_features": "the teacher to see the student's own features: teacher_features='same'",
    "discrete": "discrete actions",
    "continuous": "continuous actions: a synthesis environment or, where the action is a λ, the "
    "option continuous=True",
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

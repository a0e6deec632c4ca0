"""Questions to a hidden student, and a copy of it that is made to agree with the answers."""

from imt_gym.arrays import Array, namespace
from imt_gym.classroom.lesson import Lesson
from imt_gym.classroom.state import State
from imt_gym.students.base import run


def answer(lesson: Lesson, state: State, x: Array) -> Array:
    """The students' outputs on inputs (D, Q, N), or only their signs: (K, Q, N)."""
    outputs = run(lesson.student, state.weights, x, state.carried).outputs
    return outputs if "real_answers" in lesson.provides else namespace(outputs).sign(outputs)


def corrected(lesson: Lesson, weights: Array, x: Array, answers: Array) -> Array:
    """The nearest linear weights that give these answers (K, 1, N) on x (Kaczmarz 1937).

    A sign says nothing of size, so an output of the wrong sign is mirrored.
    """
    forward = lesson.student.forward(weights, x)
    wanted = answers if "real_answers" in lesson.provides else answers * abs(forward.outputs)
    sq_length = forward.sq_norm(1 + 0 * answers[:1]) + 1e-30
    return weights - forward.gradient((forward.outputs - wanted) / sq_length)

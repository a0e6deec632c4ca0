"""Features in output space. They need one forward pass, so they suit any student and any target.

p is the student's prediction, q the target's, and r = weight·(p − label) an option's residual.
"""

from imt_gym.arrays import Array, cast, dot, namespace, root
from imt_gym.classroom import Moment
from imt_gym.students import losses

ROW_COLUMNS, SHARED_COLUMNS = 17, 10
OFFSET = 0.3


def by_example(values: Array) -> Array:
    """(size, C, N) as (C·size, N), one example after another."""
    return values.swapaxes(0, 1).reshape(-1, values.shape[2])


def output_displacement(moment: Moment) -> Array:
    return by_example(moment.output_displacement)


def output_distance(moment: Moment) -> Array:
    return root(dot(moment.output_displacement, moment.output_displacement))


def output_inner_products(moment: Moment) -> Array:
    """⟨r, p − q⟩"""
    return dot(moment.options.residual, moment.options.prediction - moment.target_on_options)


def output_difficulty(moment: Moment) -> Array:
    """‖r‖²"""
    return dot(moment.options.residual, moment.options.residual)


def output_scores(moment: Moment) -> Array:
    """Minus G, for a student whose step moves each prediction onto its label, and no other."""
    return 2 * output_inner_products(moment) - output_difficulty(moment)


def target_loss(moment: Moment) -> Array:
    return moment.lesson.loss.value(moment.target_outputs, moment.y)


def confidence(moment: Moment) -> Array:
    return losses.confidence(moment.prediction)


def curation(moment: Moment) -> Array:
    """Seventeen numbers for each candidate. None depends on the number of classes or weights."""
    (y, p, log_p, q, log_q, posterior), past = moment.beliefs, moment.row_history
    xp, gap, correction = namespace(y), p - q, p - posterior
    loss, reference_loss = -dot(y, log_p), -dot(y, log_q)
    p_label, q_label, p_square, q_square = dot(y, p), dot(y, q), dot(p, p), dot(q, q)
    columns = (
        xp.log1p(loss),
        xp.log1p(reference_loss),
        xp.log1p(dot(q, log_q - log_p).clip(0, None)),
        root(dot(gap, gap)),
        p_label,
        q_label,
        2 * (1 - p_square),
        2 * (1 - q_square),
        dot(p, gap) - p_label + q_label,
        xp.tanh(loss - loss.mean(0)),
        xp.tanh((loss - reference_loss) / 2),
        xp.log1p(past.taught),
        -0.5 * xp.log(len(y) * past.class_share),
        2 * dot(y, posterior) - 1,
        1 + xp.log(loss.clip(1e-3, 1)) / 2,
        1 + xp.log(dot(correction, correction) + 1e-6) / 4,
        1 / (1 + past.drawn),
    )
    return by_example(xp.stack(columns) - OFFSET)


def curation_summary(moment: Moment) -> Array:
    """Ten numbers for all: means over the candidates, progress, and whether q is a target's."""
    (y, p, _, q, _, _), past = moment.beliefs, moment.row_history
    xp, q_square = namespace(y), dot(q, q).mean(0)
    p_agrees, q_agrees = (cast(dot(y, a) >= xp.amax(a, 0), y.dtype).mean(0) for a in (p, q))
    columns = (
        3 * q_agrees - 2,
        5 * (p_agrees - q_agrees),
        3 * dot(p, p).mean(0) - 2,
        3 * q_square - 2,
        3 * (q_square - dot(y, q).mean(0)),
        xp.log1p(past.taught).mean(0),
        4 * root(past.disputed.clip(0, 0.6)) - 1,
        4 * root(past.scattered.clip(0, 0.6)) - 1,
        1 - 2 * moment.budget,
        0 * q_square + ("target" in moment.lesson.provides),
    )
    return xp.stack(columns) - OFFSET


def replay(moment: Moment) -> Array:
    return by_example(moment.evidence.examples)


def replay_summary(moment: Moment) -> Array:
    return moment.evidence.summary

"""Intervals and tests, from SciPy. Where a figure has no meaning it is None, never invented."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Interval = tuple[float, float]


def bootstrap_interval(values: ArrayLike) -> Interval:
    """The 95% percentile interval of the mean, resampling problems."""
    sample = np.asarray(values, float)
    if np.ptp(sample) == 0:
        return float(sample[0]), float(sample[0])
    found = stats.bootstrap(
        (sample,), np.mean, method="percentile", n_resamples=4000, batch=200, rng=np.random.default_rng(0)
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def accuracy_interval(correct: Sequence[bool]) -> Interval:
    """At none or all right the bootstrap has no width, so the exact binomial interval stands in."""
    if any(correct) and not all(correct):
        return bootstrap_interval(correct)
    low, high = stats.binomtest(sum(correct), len(correct)).proportion_ci()
    return float(low), float(high)


def spread(accuracies: Sequence[float]) -> float | None:
    """The standard deviation over seeds. One greedy run has none."""
    return float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None


class Comparison(NamedTuple):
    difference: float
    interval: Interval
    fixed: float  # problems, as a mean over seeds
    broken: float
    paired_p: float | None  # over problems
    welch_p: float | None  # over seeds
    cohens_d: float | None  # over seeds


def compare(arm: ArrayLike, twin: ArrayLike) -> Comparison:
    """Each is right or wrong for [seeds, problems], with a single row if it has no seeds."""
    ours, theirs = np.asarray(arm, float), np.asarray(twin, float)
    changes = ours - theirs
    by_problem, by_seed = changes.mean(axis=0), [ours.mean(axis=1), theirs.mean(axis=1)]
    paired = (
        float(stats.ttest_rel(ours.mean(axis=0), theirs.mean(axis=0)).pvalue) if np.ptp(by_problem) else None
    )
    welch = cohen = None
    if min(map(len, by_seed)) > 1 and any(map(np.ptp, by_seed)):
        moments = [value for seeds in by_seed for value in (seeds.mean(), seeds.std(ddof=1), len(seeds))]
        welch = float(stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue)
        cohen = float(by_problem.mean() / np.sqrt(np.mean([seeds.var(ddof=1) for seeds in by_seed])))
    fixed, broken = (float((changes == change).sum(axis=1).mean()) for change in (1, -1))
    return Comparison(
        float(by_problem.mean()), bootstrap_interval(by_problem), fixed, broken, paired, welch, cohen
    )

"""Scores of a segmentation against labels. A segmentation is the list of its change indices."""

from itertools import pairwise

import numpy as np


def f1(found, labellers, margin=5):
    """Precision against the union of the labellers, recall averaged over them; row 0 counts for all."""
    found = {0, *found}
    labellers = [{0, *labels} for labels in labellers]
    precision = _matches(found, set().union(*labellers), margin) / len(found)
    recall = np.mean([_matches(found, labels, margin) / len(labels) for labels in labellers])
    return 2 * precision * recall / (precision + recall)


def _matches(found, labels, margin):
    unused = set(found)
    for label in sorted(labels):
        near = [(abs(index - label), index) for index in unused if abs(index - label) <= margin]
        if near:
            unused.remove(min(near)[1])
    return len(found) - len(unused)


def covering(found, labellers, rows):
    """Each labelled segment's best Jaccard overlap, weighted by its length, averaged over labellers."""
    scores = []
    for labels in labellers:
        shared = _overlaps(labels, found, rows)
        theirs, ours = shared.sum(axis=1), shared.sum(axis=0)
        scores.append(theirs @ (shared / (theirs[:, None] + ours - shared)).max(axis=1) / rows)
    return np.mean(scores)


def adjusted_rand(found, labels, rows):
    shared = _overlaps(labels, found, rows)
    both, theirs, ours = ((c * (c - 1)).sum() for c in (shared, shared.sum(axis=1), shared.sum(axis=0)))
    expected = theirs * ours / (rows * (rows - 1))
    return (both - expected) / ((theirs + ours) / 2 - expected)


def _overlaps(first, second, rows):
    first, second = (list(pairwise(sorted({0, *cuts, rows}))) for cuts in (first, second))
    return np.array([[max(min(b, d) - max(a, c), 0) for c, d in second] for a, b in first], dtype=float)

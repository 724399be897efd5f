"""The paper's three algorithms: trained by scikit-learn, then kept as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from daskmm.base.arrays import Array
from daskmm.ensemble.members.forest import Forest
from daskmm.ensemble.members.ridge import gaussian_kernel, one_hot, rbf_gamma


@dataclass(frozen=True)
class Boosted(Forest):
    """AdaBoost's decision stumps. The ensemble sees only the class that wins their vote."""

    def proba(self, rows: Array, n_classes: int) -> Array:
        """1 for each row's winning class, and 0 for the others."""
        return one_hot(self.votes(rows, n_classes).argmax(axis=1), n_classes)


@dataclass(frozen=True)
class SVM:
    """One-against-one support vector machines, in the layout of LIBSVM."""

    vectors: Array
    class_sizes: Array
    gamma: Array
    duals: Array
    intercept: Array

    def proba(self, rows: Array, n_classes: int) -> Array:
        """1 for the class that wins against the most other classes, and 0 for the rest."""
        similarities = gaussian_kernel(rows, self.vectors, float(self.gamma[0]))
        ends = np.cumsum(self.class_sizes)
        spans = [slice(end - size, end) for end, size in zip(ends, self.class_sizes, strict=True)]
        class_terms = [self.duals[:, span] @ similarities[:, span].T for span in spans]
        wins = np.zeros((n_classes, len(rows)), int)
        for pair, (one, other) in enumerate(combinations(range(n_classes), 2)):
            won = class_terms[one][other - 1] + class_terms[other][one] + self.intercept[pair] > 0
            wins[one] += won
            wins[other] += ~won
        return one_hot(wins.argmax(axis=0), n_classes)


def fit_tree(rows: Array, labels: Array, seed: int, weights: Array | None = None) -> Forest:
    """A fully grown CART tree."""
    tree = DecisionTreeClassifier(random_state=seed).fit(rows, labels, weights)
    return Forest(*_flatten([tree], np.ones(1)))


def fit_adaboost(rows: Array, labels: Array, seed: int, weights: Array | None = None) -> Forest:
    """Fifty boosted stumps, or one plain stump where none beats chance."""
    try:
        boosted = AdaBoostClassifier(random_state=seed).fit(rows, labels, weights)
    except ValueError:
        stump = DecisionTreeClassifier(max_depth=1, random_state=seed).fit(rows, labels, weights)
        return Boosted(*_flatten([stump], np.ones(1)))
    stumps = boosted.estimators_
    return Boosted(*_flatten(stumps, boosted.estimator_weights_[: len(stumps)]))


def fit_svm(rows: Array, labels: Array, seed: int, weights: Array | None = None) -> SVM:
    """An exact RBF support vector machine."""
    gamma = rbf_gamma(rows)
    machine = SVC(gamma=gamma, random_state=seed).fit(rows, labels, weights)
    sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn turns the two-class case round
    return SVM(
        machine.support_vectors_,
        machine.n_support_,
        np.array([gamma]),
        sign * machine.dual_coef_,
        sign * machine.intercept_,
    )


def _flatten(trees: Sequence[Any], weights: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of a `Forest`: scikit-learn's nodes, renumbered so that siblings are adjacent."""
    roots, feature, threshold = [], [], []
    child: list[int] = []
    for tree in (each.tree_ for each in trees):
        inner = np.flatnonzero(tree.children_left >= 0)
        siblings = np.column_stack([tree.children_left[inner], tree.children_right[inner]])
        order = np.concatenate([[0], siblings.ravel()])
        first_child = -1 - tree.value[:, 0].argmax(axis=1)
        roots.append(len(child))
        first_child[inner] = len(child) + 1 + 2 * np.arange(len(inner))
        feature.extend(np.maximum(tree.feature[order], 0))
        threshold.extend(tree.threshold[order])
        child.extend(first_child[order])
    return (
        np.array(roots, np.int32),
        np.array(weights, float),
        np.array(feature, np.uint32),
        np.array(threshold, float),
        np.array(child, np.int32),
    )

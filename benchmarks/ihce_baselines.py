"""The four incremental learners that the IHCE paper compares against, for labels -1 and +1.

The paper gives none of their settings. Those that depend on scale read standardised columns.
"""

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier


class Standardised:
    """An online learner behind a running standardisation."""

    def __init__(self, learner):
        self.scaler, self.learner = StandardScaler(), learner

    def partial_fit(self, rows, labels):
        self.learner.partial_fit(self.scaler.partial_fit(rows).transform(rows), labels, [-1, 1])
        return self

    def predict(self, rows):
        return self.learner.predict(self.scaler.transform(rows))


def passive_aggressive():
    """PA-I with C = 1: the least step that gives each row a margin of 1."""
    return Standardised(SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, shuffle=False))


def sgd():
    """Hinge loss at a constant rate. scikit-learn's own schedule starts too high for one pass."""
    return Standardised(SGDClassifier(learning_rate="constant", eta0=0.01, shuffle=False))


class BudgetPerceptron:
    """A stand-in for the paper's adaptive budget perceptron, which it cites without describing.

    An RBF kernel perceptron that keeps each row whose margin is too small. Over its budget, it
    drops a kept row at random: dropping the best classified one would hoard the mislabelled.
    """

    def __init__(self, seed, budget=500, margin=0.5):
        self.rng, self.budget, self.margin = np.random.default_rng(seed), budget, margin
        self.rows = self.labels = None

    def partial_fit(self, rows, labels, classes=None):
        n_old = 0
        if self.rows is not None:
            n_old = len(self.labels)
            rows, labels = np.vstack([self.rows, rows]), np.concatenate([self.labels, labels])
        agreement = rbf_kernel(rows) * np.outer(labels, labels)
        kept = np.arange(len(labels)) < n_old
        margins = agreement[kept].sum(axis=0)
        for row in range(n_old, len(labels)):
            if margins[row] <= self.margin:
                kept[row] = True
                margins += agreement[row]
                if kept.sum() > self.budget:
                    spare = self.rng.choice(np.flatnonzero(kept))
                    kept[spare] = False
                    margins -= agreement[spare]
        self.rows, self.labels = rows[kept], labels[kept]
        return self

    def predict(self, rows):
        return np.where(rbf_kernel(rows, self.rows) @ self.labels > 0, 1, -1)


class LearnPlusPlus:
    """A reconstruction of Learn++ over decision trees.

    Each block adds trees, trained on weighted samples of it. A tree is discarded if it, or the
    block's vote with it, errs on half of the weight. Rows that the vote gets right lose weight.
    """

    def __init__(self, seed, trees_per_block=20):
        self.rng, self.trees_per_block = np.random.default_rng(seed), trees_per_block
        self.trees, self.says = [], []

    def partial_fit(self, rows, labels):
        n_rows, wanted = len(labels), len(self.trees) + self.trees_per_block
        weights, votes = np.full(n_rows, 1 / n_rows), np.zeros(n_rows)
        least = 0.5 / n_rows  # A faultless tree would otherwise have an infinite say.
        for _ in range(10 * self.trees_per_block):
            sample = self.rng.choice(n_rows, 2 * n_rows // 3, replace=False, p=weights)
            tree = DecisionTreeClassifier(random_state=len(self.trees))
            guesses = tree.fit(rows[sample], labels[sample]).predict(rows)
            error = max(weights[guesses != labels].sum(), least)
            if error >= 0.5:
                continue
            say = np.log((1 - error) / error)
            right = (votes + say * guesses) * labels > 0
            joint_error = max(weights[~right].sum(), least)
            if joint_error > 0.5:
                continue
            votes += say * guesses
            self.trees.append(tree)
            self.says.append(say)
            weights[right] *= joint_error / (1 - joint_error)
            weights /= weights.sum()
            if len(self.trees) == wanted:
                break
        return self

    def predict(self, rows):
        return np.where(np.dot(self.says, [tree.predict(rows) for tree in self.trees]) > 0, 1, -1)

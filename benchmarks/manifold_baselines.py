"""The IMM-ISOMAP paper's baselines. Each returns labels and a map, or None for no map.

D-C and SMMC are reconstructions from their published outlines, not their authors' code.
"""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap
from sklearn.neighbors import kneighbors_graph


def k_means(X, count, seed=0):
    return KMeans(count, n_init=10, random_state=seed).fit_predict(X), None


def isomap(X, count, k, seed=0):
    """Isomap finds no groups, so k-means on its map stands in."""
    with warnings.catch_warnings(action="ignore"):  # It joins a graph's parts, and says so.
        mapped = Isomap(n_neighbors=k).fit_transform(X)
    return k_means(mapped, count, seed)[0], mapped


def decompose_compose(X, k):
    """D-C: Isomap on each connected part of the k-NN graph, placed by MDS on their centres."""
    count, labels = connected_components(kneighbors_graph(X, k), directed=False)
    parts = [X[labels == part] for part in range(count)]
    centres = np.array([part.mean(axis=0) for part in parts])
    places = np.zeros((count, 2))
    if count > 1:
        places[:, : min(2, count - 1)] = PCA(min(2, count - 1)).fit_transform(centres)
    mapped = places[labels]
    for label, part in enumerate(parts):
        mapped[labels == label] += Isomap(n_neighbors=k).fit_transform(part)
    return labels, mapped


def mixture_tangents(X, dim, seed, rounds=20):
    """A mixture of n / (10 d) probabilistic PCAs, by EM: each row's analyser, and their axes."""
    count, (n, width) = max(1, len(X) // (10 * dim)), X.shape
    weights = np.eye(count)[KMeans(count, n_init=1, random_state=seed).fit_predict(X)]
    floor = 1e-6 * X.var(axis=0).mean()
    axes, scores = np.zeros((count, dim, width)), np.empty((n, count))
    for _ in range(rounds):
        for at, weight in enumerate(weights.T):
            mass, own = max(weight.sum(), 1e-12), weight > 1e-6
            centred = X - weight @ X / mass
            scaled = centred[own] * np.sqrt(weight[own, None] / mass)
            _, values, vectors = np.linalg.svd(np.pad(scaled, ((0, dim), (0, 0))), False)
            noise = max(np.square(values[dim:]).sum() / (width - dim), floor)
            axes[at], spread = vectors[:dim], np.maximum(values[:dim] ** 2, noise)
            along = np.square(centred @ axes[at].T)
            misfit = (np.square(centred).sum(axis=1) - along.sum(axis=1)) / noise
            volume = np.log(spread).sum() + (width - dim) * np.log(noise)
            scores[:, at] = np.log(mass) - (misfit + along @ (1 / spread) + volume) / 2
        earlier, weights = weights, softmax(scores, axis=1)
        if np.abs(weights - earlier).max() < 1e-3:
            break
    return weights.argmax(axis=1), axes


def smmc(X, count, dim, seed=0):
    """Spectral clustering of a 2 ln(n)-neighbour graph, weighed by the tangents' agreement."""
    if X.shape[1] > len(X):  # The rows' own span loses nothing.
        X = PCA(len(X) - 1, svd_solver="full").fit_transform(X)
    analyser, axes = mixture_tangents(X.astype(float), dim, seed)
    # The product of the principal angles' cosines is the determinant of the axes' products.
    agreement = np.abs(np.linalg.det(np.einsum("aip,bjp->abij", axes, axes))) ** 8
    graph = kneighbors_graph(X, int(np.ceil(2 * np.log(len(X)))))
    first, second = (graph + graph.T).nonzero()
    weights = sparse.csr_array((agreement[analyser[first], analyser[second]], (first, second)))
    spectral = SpectralClustering(count, affinity="precomputed", random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # Of graphs that are not connected.
        return spectral.fit_predict(weights.toarray()), None


def residual_variance(X, groups, mapped):
    """One minus the squared correlation of map distances and geodesics, within the true groups.

    Geodesics follow each group's own 6-neighbour graph, so they favour no method.
    """
    true, found = [], []
    for own in (groups == group for group in np.unique(groups)):
        if own.sum() > 1:
            graph = kneighbors_graph(X[own], min(6, own.sum() - 1), mode="distance")
            paths = sparse.csgraph.shortest_path(graph, directed=False)
            usable = np.isfinite(paths) & (paths > 0)
            true.append(paths[usable])
            found.append(cdist(mapped[own], mapped[own])[usable])
    return float(1 - np.corrcoef(np.concatenate(true), np.concatenate(found))[0, 1] ** 2)

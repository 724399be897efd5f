"""Other libraries' groups and maps, each with its defaults and no count of groups."""

import numpy as np


def umap(X):
    """With its faster layout. No seed is set, since that would hold it to one thread."""
    from umap import UMAP

    return UMAP(compatibility_layout=False).fit(X)


def hdbscan(positions):
    from fast_hdbscan import HDBSCAN

    return (
        HDBSCAN(min_cluster_size=max(10, len(positions) // 300), min_samples=10)
        .fit(positions)
        .labels_
    )


def leiden(graph):
    import igraph

    edges = graph.tocoo()
    upper = edges.row < edges.col
    network = igraph.Graph(graph.shape[0], np.column_stack([edges.row, edges.col])[upper].tolist())
    return np.array(network.community_leiden("modularity", edges.data[upper].tolist()).membership)


def evoc(X):
    from evoc import EVoC

    return EVoC().fit_predict(X)


def open_tsne(X):
    from openTSNE import TSNE

    return np.asarray(TSNE(n_jobs=-1).fit(X))


def pacmap(X):
    from pacmap import PaCMAP

    return PaCMAP().fit_transform(X)

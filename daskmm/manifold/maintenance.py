"""What a workflow does to a fitted `IMMIsomap`, besides giving it rows and having it forget some.

These need the rows that the workflow's stream holds, so they are no methods of the estimator.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.base.inputs import as_rows, remember_columns
from daskmm.manifold.corrections.guidance import label_rows, label_texts
from daskmm.manifold.corrections.transfer import transfer
from daskmm.manifold.corrections.upkeep import tidy
from daskmm.manifold.forgetting import places_of
from daskmm.manifold.rebasing import rebase
from daskmm.manifold.succession import follow
from daskmm.parallel.locks import changes
from daskmm.parallel.workers import explaining_losses

if TYPE_CHECKING:
    from daskmm.manifold.estimator import IMMIsomap


@changes
def label_learnt_rows(estimator: IMMIsomap, rows: Any, y: Any) -> None:
    """Give the labels ``y`` to a guided map's rows with these distinct numbers in ``rows_``."""
    model, order = estimator._model_to_change(), np.argsort(rows)
    label_rows(model, places_of(model, rows), label_texts(y, len(order))[order])


@changes
def make_labels_last(estimator: IMMIsomap) -> None:
    """Keep the groups' labels through the next `forget`, even if it takes all rows that have one.

    A workflow calls this before rows leave its window. It does not before a deletion, since deleted
    rows must take their labels with them.
    """
    if holds := estimator._model_to_change().holds:
        holds.lasting_labels = tuple(text for text, _ in holds.labels)


@changes
def drop_lasting_labels(estimator: IMMIsomap) -> None:
    """Drop the labels that no row has any more, which `make_labels_last` had kept."""
    model = estimator._model_to_change()
    if model.holds:
        model.holds.lasting_labels = ()
        tidy(model)


@changes
def inherit(estimator: IMMIsomap, old: IMMIsomap, places: Array) -> None:
    """Give a map that was fitted afresh the ids, orientation, corrections and history of ``old``.

    ``places`` has the index of each row of ``old`` among the new map's rows, or -1.
    """
    model = estimator._model_to_change()
    transfer(model, old._model, places)
    follow(model, old._model, places)


@changes
@explaining_losses()
def replace_coordinates(estimator: IMMIsomap, X: Any) -> None:
    """Give the rows of ``rows_`` the values ``X``. Their groups and positions stay the same."""
    rows = as_rows(X, allow_empty=True)
    rebase(estimator._model_to_change(), rows)
    remember_columns(estimator, rows)

"""Scikit-learn's digits, night after night."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_mutual_info_score as agreement

from daskmm import IMMIsomap
from daskmm.errors import InputError
from daskmm.manifold.cluster.births import recent_communities
from tests.manifold.lives import DIGIT, DIGITS, assert_same_map, moved, recall, reloaded

NIGHTS = np.array_split(DIGITS[600:1600], 14)
HELD_OUT = DIGITS[1600:]


@pytest.fixture(scope="module")
def life():
    """The map after the first fit, and after each night."""
    maps = [IMMIsomap().fit(DIGITS[:600])]
    for night in NIGHTS:
        maps.append(deepcopy(maps[-1]).partial_fit(night))
    return maps


@pytest.fixture(scope="module")
def refit():
    return IMMIsomap().fit(DIGITS[:1600])


def births(model):
    return [e.results[0] for e in model.events_ if e.kind == "birth" and e.update]


def test_saving_between_nights_changes_nothing(life, tmp_path):
    broken = life[0]
    for night, unbroken in zip(NIGHTS, life[1:], strict=True):
        broken = reloaded(broken, tmp_path).partial_fit(night)
        assert_same_map(broken, unbroken)


def test_old_rows_keep_their_ids_and_hold_still(life):
    nights = list(pairwise(life))
    assert np.mean([(b.labels_[: len(a.labels_)] != a.labels_).mean() for a, b in nights]) <= 0.03
    assert max(moved(a.embedding_, b.embedding_) for a, b in nights) <= 0.02


def test_the_last_night_is_as_good_as_a_refit(life, refit):
    groups = [agreement(DIGIT[:1600], model.labels_) for model in (life[-1], refit)]
    kept = [recall(DIGITS[:1600], model.embedding_) for model in (life[-1], refit)]
    assert groups[0] >= groups[1] - 0.03 > 0.8
    assert kept[0] >= kept[1] - 0.04 > 0.5
    assert len(births(life[-1])) <= 1


def test_events_account_for_every_id(life):
    ids = set()
    for at, model in enumerate(life):
        for event in (event for event in model.events_ if event.update == at):
            assert set(event.sources) <= ids
            ids |= set(event.results)
        ended = ids - (ids := ids & set(model.labels_))
        assert ended <= {old for e in model.events_ if e.update == at for old in e.sources}
        assert ids == set(model.labels_) - {-1}


def test_each_level_lies_within_the_coarser(life):
    for model in life:
        levels = [model.labels_at(at) for at in range(7)]
        assert [len(set(each) - {-1}) for each in levels] == [v.n_manifolds for v in model.levels_]
        assert any(np.array_equal(each, model.labels_) for each in levels)
        for coarse, fine in pairwise(levels):
            assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))
    assert_array_equal(model.labels_at(-1), levels[6])
    with pytest.raises(InputError, match="from 0 to 6"):
        model.labels_at(7)


def test_rows_in_the_wrong_group_belong_less_firmly(refit):
    usual = [np.bincount(DIGIT[:1600][refit.labels_ == own]).argmax() for own in refit.labels_]
    right, firm = usual == DIGIT[:1600], refit.probabilities_
    assert 0 <= firm.min() <= firm.max() <= 1
    assert firm[~right].mean() < firm[right].mean()


def test_an_answer_does_not_depend_on_its_batch(life):
    model = life[-1]
    assert_array_equal(model.transform(DIGITS[:1600]), model.embedding_)
    assert_array_equal(model.predict(DIGITS[:1600]), model.labels_)
    for ask in (model.transform, model.predict, model.novelty):
        alone = np.concatenate([ask(row[None]) for row in HELD_OUT[:30]])
        assert_allclose(ask(np.vstack([HELD_OUT, 9 * HELD_OUT]))[:30], alone, atol=1e-6)


@pytest.mark.parametrize("rate", ["auto", 0.05, 0.2])
def test_false_alarms_come_at_the_rate_that_was_set(rate):
    model, share = IMMIsomap(false_alarm_rate=rate).fit(DIGITS[:800]), rate != "auto" and rate
    for novelty in (model.novelty(DIGITS[800:]), model.novelty_):
        assert 0.5 <= (novelty > 1).mean() / (share or 0.01) <= 2
    assert (model.novelty(DIGITS[800:900, ::-1]) > 1).mean() > 0.5


@pytest.mark.parametrize(
    ("digit", "per_night", "n_nights"), [(0, 60, 1), (3, 60, 1), (3, 5, 12), (7, 5, 12), (7, 1, 60)]
)
def test_a_late_digit_is_born(digit, per_night, n_nights):
    usual, late = DIGITS[digit != DIGIT], DIGITS[digit == DIGIT]
    model, is_late = IMMIsomap().fit(usual[:900]), [False] * 900
    for night in range(n_nights):
        start, stop = night * per_night, (night + 1) * per_night
        model.partial_fit(np.vstack([late[start:stop], usual[900 + 4 * start : 900 + 4 * stop]]))
        is_late += [True] * per_night + [False] * 4 * per_night
    group = np.bincount(model.labels_[is_late] + 1).argmax() - 1
    assert group in births(model)
    assert len(births(model)) <= 2
    assert np.mean(np.array(is_late)[model.labels_ == group]) > 0.8


def test_one_row_at_a_time_from_too_few_for_a_cloud():
    model = IMMIsomap().fit(DIGITS[:190])
    for row in DIGITS[190:400]:
        model.partial_fit(row[None])
    refit = IMMIsomap().fit(DIGITS[:400])
    assert agreement(DIGIT[:400], model.labels_) >= agreement(DIGIT[:400], refit.labels_) - 0.03
    assert recall(DIGITS[:400], model.embedding_) >= recall(DIGITS[:400], refit.embedding_) - 0.04


def test_a_community_is_recent_only_if_most_of_it_came_late(rng):
    batch, labels = np.arange(2000) // 100 * 100, rng.integers(50, size=2000)
    trickle, surge = 1200 + rng.choice(800, (2, 20), replace=False)
    labels[trickle], labels[[3, 500]], labels[surge] = 50, 50, 7
    assert recent_communities(labels, batch).tolist() == sorted(trickle)

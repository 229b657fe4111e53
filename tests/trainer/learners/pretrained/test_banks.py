from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from onceseen_trainer.evaluation.verdicts import Verdict, on_parts
from onceseen_trainer.learners.banks import MOST_PATCHES, MOST_SAMPLES, Bank, Sample
from onceseen_trainer.learners.patch_sets import distances, packed, typical, unit
from onceseen_trainer.learners.pretrained.inspector import Inspector, threshold_for

WIDTH = 24


def photo(seed, product=0, patches=300):
    rows = np.random.default_rng(seed).normal(size=(patches, WIDTH))
    rows[:, product] += 3
    return Sample(packed(rows.mean(axis=0)[None])[0], packed(rows))


def bank_of(photos):
    bank = Bank.of(np.stack([each.look for each in photos]), photos.__getitem__)
    return replace(bank, photos=lambda: photos)


def test_typical_patches_are_those_that_plain_farthest_point_sampling_picks():
    rows = unit(patches := photo(0, patches=3000).patches)
    chosen, radius = typical(patches, 200)
    plain = [(rows @ rows.mean(axis=0)).argmax()]
    for _ in range(199):
        plain.append(distances(rows, rows[plain]).argmax())
    np.testing.assert_array_equal(chosen, patches[plain])
    assert radius == pytest.approx(distances(rows, unit(chosen)).max())


def test_a_bank_holds_neither_the_order_of_its_photos_nor_the_places_of_their_patches():
    photos, chance = [photo(seed) for seed in range(30)], np.random.default_rng(0)
    shuffled = [each._replace(patches=chance.permutation(each.patches)) for each in photos[::-1]]
    np.testing.assert_equal(bank_of(photos).tensors(), bank_of(shuffled).tensors())


def test_it_stays_bounded_and_keeps_products_apart():
    bank = Bank()
    for start in range(0, 420, 210):
        bank = bank.plus(bank_of([photo(n, n % 2, 60) for n in range(start, start + 210)]))
    sizes = [(g.count, len(g.patches) <= MOST_PATCHES, len(g.samples)) for g in bank.groups]
    assert sizes == [(210, True, MOST_SAMPLES)] * 2
    np.testing.assert_equal(Bank.from_tensors(bank.tensors()).tensors(), bank.tensors())


def test_a_photo_that_is_taken_out_leaves_no_patch():
    photos = [photo(seed) for seed in range(30)]
    (group,) = bank_of(photos).plus(bank_of(photos[:2]), -1).groups
    kept = np.vstack([group.patches, *(each.patches for each in group.samples)])
    assert (group.count, len(group.samples)) == (28, 28)
    assert distances(unit(kept), unit(np.vstack([p.patches for p in photos[:2]]))).min() > 0.02


def test_a_photo_that_is_left_out_scores_like_a_new_one():
    (group,) = bank_of([photo(seed) for seed in range(40)]).groups
    inspector = Inspector(group, {}, 0.05)
    new = [inspector.run(unit(photo(seed).patches)).score for seed in range(100, 140)]
    left_out = [inspector.left_out(each, None).score for each in inspector.samples]
    assert np.mean(left_out) == pytest.approx(np.mean(new), rel=0.04)


def test_it_does_so_too_when_the_named_flaws_look_like_the_odd_spots_of_good_parts():
    spots = np.random.default_rng(0).normal(size=(40, WIDTH))

    def spotted(seed):
        chance = np.random.default_rng(seed)
        rows = chance.normal(0, 0.1, (20, WIDTH))
        rows[:4] += spots[chance.integers(len(spots))]
        rows[4:, 0] += 3
        return Sample(packed(rows[4:5])[0], packed(rows))

    (group,) = bank_of([spotted(seed) for seed in range(40)]).groups
    inspector = Inspector(group, {"spot": [spotted(seed) for seed in range(200, 400)]}, 0.05)
    new = [inspector.run(unit(spotted(seed).patches)).score for seed in range(1000, 1200)]
    assert np.mean(np.array(new) > inspector.threshold) < 0.1


@pytest.mark.parametrize(("photos", "budget"), [(16, 0.05), (16, 0.01), (200, 0.05), (50, 0.2)])
def test_a_threshold_keeps_its_budget_on_average(photos, budget):
    scores = np.random.default_rng(0).lognormal(-1.5, 0.15, (500, photos + 200))
    failed = [(row[photos:] > threshold_for(row[:photos], budget)).mean() for row in scores]
    assert 0.5 * budget < np.mean(failed) < 1.15 * budget


def test_auroc_is_scikit_learns_with_ties_too():
    good, flawed = np.random.default_rng(0).normal([[0.8], [1.1]], 0.2, (2, 50)).round(1)
    found = on_parts(*([Verdict(score, "") for score in own] for own in (good, flawed)))
    assert found.auroc == pytest.approx(roc_auc_score([0] * 50 + [1] * 50, [*good, *flawed]))
    assert (found.false_alarms, found.missed) == ((good > 1).mean(), (flawed <= 1).mean())
    assert on_parts([Verdict(0.5, "")], []).missed is None


def test_a_flawed_part_among_a_few_good_ones_is_not_the_threshold():
    good = np.linspace(0.18, 0.24, 20).tolist()
    assert threshold_for([*good, 0.5, 0.45], 0.05) == threshold_for(good, 0.05) < 0.25

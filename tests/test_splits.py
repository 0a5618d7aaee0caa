import numpy as np

from hybridfeat.folds import stratified_folds, validation_split


def test_many_groups_are_dealt_whole_and_evenly():
    groups = np.random.default_rng(0).integers(20_000, size=30_000)
    y = (groups % 10 == 0).astype(int)
    folds = stratified_folds(y, groups, 10, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(30_000))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert abs(len(test) - 3000) < 200
        assert abs(y[test].mean() - 0.1) < 0.02


def test_a_rare_class_does_not_enlarge_the_validation_split():
    y = np.repeat([0, 1, 2], [30, 28, 2])
    _, held = validation_split(y, None, 10, 0)
    assert np.bincount(y[held], minlength=3).tolist() == [3, 3, 0]

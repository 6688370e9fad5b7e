"""Rustamov and Guibas's equations as dense NumPy matrices, sharing no code with jgw."""

import numpy as np


def lifting_matrices(tree, volume, detail, region, predict, update):
    """The analysis matrix, and for each level the matrix of its approximation coefficients.

    Regions are numbered so that the active ones of a level come after all of the level above.
    """
    n = tree.shape[1]
    a = np.eye(n)[np.argsort(tree[-1])]
    details, approximations = [], [a]
    for coarse, fine in zip(tree[-2::-1], tree[:0:-1], strict=True):
        vol_c, vol_f = np.bincount(coarse, volume), np.bincount(fine, volume)
        parent = np.array([coarse[fine == k][0] for k in range(len(vol_f))])
        active = np.arange(len(vol_c), len(vol_f))
        assert np.array_equal(np.sort(np.delete(parent, active)), np.arange(len(vol_c)))

        def operator(values, active=active, parent=parent):
            matrix = np.zeros((n, n))
            np.add.at(matrix, (detail, region), values)
            matrix = matrix[active, : active[0]]
            matrix[np.arange(len(active)), parent[active]] -= matrix.sum(axis=1)
            return matrix

        mean = (parent == np.arange(len(vol_c))[:, None]) * vol_f / vol_c[:, None]
        a_bar = mean @ a
        d_bar = a[active] - a_bar[parent[active]]
        a = a_bar + np.diag(1 / vol_c) @ operator(update).T @ np.diag(vol_f[active]) @ d_bar
        details.append(d_bar - operator(predict) @ a)
        approximations.append(a)
    return np.vstack([a, *details[::-1]]), approximations[::-1]

"""The little linear algebra that a fit needs, so that the sidecar need not load NumPy."""

from collections.abc import Sequence
from operator import mul

Vector = Sequence[float]
Matrix = Sequence[Vector]


def dot(left: Vector, right: Vector) -> float:
    return sum(map(mul, left, right), 0.0)


def solve(
    columns: Matrix, residuals: Vector, weights: Vector, priors: Sequence[tuple[float, float]]
) -> tuple[list[float], Matrix]:
    """The most likely change to each parameter, and their covariance.

    `priors`: for each, the change that is expected before any data, and its standard deviation.
    """
    weighted = [list(map(mul, column, weights)) for column in columns]
    normal = [[dot(row, column) for column in columns] for row in weighted]
    pulls = [dot(row, residuals) for row in weighted]
    for index, (expected, deviation) in enumerate(priors):
        normal[index][index] += deviation**-2
        pulls[index] += expected * deviation**-2
    covariance = _inverse(normal)
    return [dot(row, pulls) for row in covariance], covariance


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss-Jordan, which needs no pivoting as the matrix is positive definite."""
    size = len(matrix)
    rows = [[*row, *(float(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[size:] for row in rows]

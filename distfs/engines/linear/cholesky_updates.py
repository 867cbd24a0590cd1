"""Solve A w = b on a base subset, and on each subset that differs from it by a few columns.

`move_columns[move]` lists either the columns to add or those to remove, padded with -1. A move's solution
has a slot for each base column, then for each added one. A column whose diagonal entry is 0 gets the
coefficient 0.
"""

import numpy as np

from distfs.engines.kernels.jit import inline, kernel
from distfs.engines.linear.moment_kernels import add_multiple, compute_dot_product


@inline
def _solve_lower_triangular(L: np.ndarray, x: np.ndarray) -> None:
    """Replace `x` with L⁻¹x, by forward substitution."""
    for i in range(len(x)):
        x[i] = (x[i] - compute_dot_product(x[:i], L[i])) / L[i, i]


@inline
def _solve_upper_triangular(L: np.ndarray, x: np.ndarray) -> None:
    """Replace `x` with L⁻ᵀx, by back substitution."""
    for i in range(len(x) - 1, -1, -1):
        x[i] /= L[i, i]
        add_multiple(x[:i], -x[i], L[i])


@kernel
def _append_column(
    L: np.ndarray,
    z: np.ndarray,
    off_diagonal: np.ndarray,
    diagonal_entry: float,
    b: np.ndarray,
    w: np.ndarray,
    inverse_diagonal: np.ndarray,
) -> None:
    """Extend the factor `L`, `z` = L⁻¹b, the solution `w` and the diagonal of A⁻¹ by one column of A.

    `off_diagonal` contains the column's entries above the diagonal, and is overwritten.
    """
    k = len(off_diagonal)
    L[k, k] = 1
    if diagonal_entry == 0:
        L[k, :k] = 0
        z[:, k] = 0
        return
    _solve_lower_triangular(L, off_diagonal)
    pivot = diagonal_entry - compute_dot_product(off_diagonal, off_diagonal)
    pivot = pivot if pivot > 0 else np.nan
    for i in range(k):
        L[k, i] = off_diagonal[i]
    L[k, k] = np.sqrt(pivot)
    _solve_upper_triangular(L, off_diagonal)
    for target in range(len(b)):
        z[target, k] = (b[target] - compute_dot_product(L[k, :k], z[target])) / L[k, k]
        w[target, k] = z[target, k] / L[k, k]
        add_multiple(w[target, :k], -w[target, k], off_diagonal)
    for i in range(k):
        inverse_diagonal[i] += off_diagonal[i] * off_diagonal[i] / pivot
    inverse_diagonal[k] = 1 / pivot


@inline
def _remove_column(
    L: np.ndarray, inverse_columns: np.ndarray, removed_slots: np.ndarray, w: np.ndarray
) -> None:
    """Eliminate the last of `removed_slots` from the solution `w`.

    `inverse_columns[j]` is the column of A⁻¹ for `removed_slots[j]`, as it was before that removal.
    """
    inverse_column = inverse_columns[len(removed_slots) - 1]
    slot = removed_slots[-1]
    for i in range(len(inverse_column)):
        inverse_column[i] = i == slot
    _solve_lower_triangular(L, inverse_column)
    _solve_upper_triangular(L, inverse_column)
    for j in range(len(removed_slots) - 1):
        factor = -inverse_columns[j, slot] / inverse_columns[j, removed_slots[j]]
        add_multiple(inverse_column, factor, inverse_columns[j])
    for target in range(len(w)):
        factor = -w[target, slot] / inverse_column[slot]
        add_multiple(w[target, : len(inverse_column)], factor, inverse_column)
        for removed_slot in removed_slots:
            w[target, removed_slot] = 0


@kernel
def solve_moves(
    gram_rows: np.ndarray,
    gram_row_indices: np.ndarray,
    diagonal: np.ndarray,
    b: np.ndarray,
    base: np.ndarray,
    move_columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each [move, slot]'s column and active flag, the solutions, and each move's diagonal of A⁻¹.

    `gram_rows[gram_row_indices[column]]` is a row of A. The rows of `base` come first.
    """
    base_size = len(base)
    target_count = b.shape[1]
    move_count, move_width = move_columns.shape
    slot_count = base_size + move_width
    L = np.zeros((slot_count, slot_count))
    z = np.zeros((target_count, slot_count))
    base_solution = np.zeros((target_count, slot_count))
    base_inverse_diagonal = np.zeros(slot_count)
    off_diagonal = np.empty(slot_count)
    for slot, column in enumerate(base):
        for i in range(slot):
            off_diagonal[i] = gram_rows[i, column]
        _append_column(
            L, z, off_diagonal[:slot], diagonal[column], b[column], base_solution, base_inverse_diagonal
        )

    solutions = np.zeros((move_count, target_count, slot_count))
    inverse_diagonals = np.zeros((move_count, slot_count))
    slot_columns = np.zeros((move_count, slot_count), np.int64)
    is_active = np.zeros((move_count, slot_count), np.bool_)
    inverse_columns = np.empty((move_width, base_size))
    removed_slots = np.empty(move_width, np.int64)
    for move in range(move_count):
        add_multiple(inverse_diagonals[move], 1.0, base_inverse_diagonal)
        for target in range(target_count):
            add_multiple(solutions[move, target], 1.0, base_solution[target])
        for i in range(base_size):
            slot_columns[move, i] = base[i]
            is_active[move, i] = True
        for j, column in enumerate(move_columns[move]):
            if column >= 0 and gram_row_indices[column] < base_size:
                removed_slots[j] = gram_row_indices[column]
                is_active[move, gram_row_indices[column]] = False
                _remove_column(L, inverse_columns, removed_slots[: j + 1], solutions[move])
            elif column >= 0:
                new_slot = base_size + j
                slot_columns[move, new_slot] = column
                is_active[move, new_slot] = True
                for i in range(new_slot):
                    off_diagonal[i] = gram_rows[gram_row_indices[slot_columns[move, i]], column]
                _append_column(
                    L,
                    z,
                    off_diagonal[:new_slot],
                    diagonal[column],
                    b[column],
                    solutions[move],
                    inverse_diagonals[move],
                )
    return slot_columns, is_active, solutions, inverse_diagonals

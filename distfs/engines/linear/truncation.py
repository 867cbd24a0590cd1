"""Reproduce scikit-learn's truncation of small singular values, and detect when its outcome is ambiguous."""

import numpy as np

CUTOFF_SAFETY_FACTOR = 4  # the ratio between an eigenvalue and the cutoff that makes their order unambiguous
MIN_NULL_SPACE_WEIGHT = 1e-18  # the squared norm of a column's component in the null space
LDA_CUTOFF_TOLERANCE = 0.01  # relative to the cutoff

# These are relative to the largest eigenvalue, which determines the rounding error of all eigenvalues.
MIN_RETAINED_EIGENVALUE = 1e-7
MIN_RELATIVE_CUTOFF = 1e-13
ZERO_EIGENVALUE_TOLERANCE = 1e-14  # a smaller eigenvalue is treated as exactly 0
LDA_MIN_RETAINED_EIGENVALUE = 1e-10  # LDA only compares scores, which needs fewer significant digits
LDA_CUTOFF_MARGIN = 1e-12


def _compute_thresholds(cutoff: float, is_relative: bool, max_eigenvalue: float) -> tuple[float, float]:
    """Return a threshold below which eigenvalues are truncated, and one above which they are accurate."""
    if is_relative:
        max_truncated = (
            cutoff * max_eigenvalue / CUTOFF_SAFETY_FACTOR if cutoff > MIN_RELATIVE_CUTOFF else -np.inf
        )
        return max_truncated, max_eigenvalue * max(cutoff * CUTOFF_SAFETY_FACTOR, MIN_RETAINED_EIGENVALUE)
    margin = max_eigenvalue * LDA_CUTOFF_MARGIN
    return cutoff - margin, max(cutoff + margin, max_eigenvalue * LDA_MIN_RETAINED_EIGENVALUE)


def solve_truncated_system(
    A: np.ndarray, b: np.ndarray, cutoff: float, is_relative: bool
) -> np.ndarray | None:
    """Solve A w = b without the eigenvalues below `cutoff`, or return None if the rank is ambiguous.

    Only the lower triangle of `A` is read.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(A)
    max_truncated, min_retained = _compute_thresholds(cutoff, is_relative, eigenvalues[-1])
    is_retained = eigenvalues > min_retained
    is_truncated = eigenvalues < max_truncated
    if not (is_retained | is_truncated).all():
        return None
    V = eigenvectors[:, is_retained]
    return (V / eigenvalues[is_retained]) @ (V.T @ b)


@np.errstate(all="ignore")
def solve_truncated_removals(
    A: np.ndarray, b: np.ndarray, cutoff: float, is_relative: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the truncated solution without each column, as [column, target, slot], and a reliability mask.

    One decomposition suffices for all removals, if the truncated eigenvalues are only rounding error.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(A)
    # By interlacing, the largest eigenvalue after a removal lies between the two largest before it.
    lower_threshold, _ = _compute_thresholds(cutoff, is_relative, eigenvalues[-2])
    upper_threshold, min_retained = _compute_thresholds(cutoff, is_relative, eigenvalues[-1])
    max_truncated = min(lower_threshold, upper_threshold, eigenvalues[-1] * ZERO_EIGENVALUE_TOLERANCE)
    is_retained = eigenvalues > min_retained
    is_rank_unambiguous = (abs(eigenvalues[~is_retained]) < max_truncated).all()
    eigenvalues = eigenvalues[is_retained]
    V = eigenvectors[:, is_retained]
    null_space_weights = (eigenvectors[:, ~is_retained] ** 2).sum(axis=1)
    removed_rows = V[:, None]
    projected_b = b.T @ V

    def apply_downdated_inverse(vectors: np.ndarray) -> np.ndarray:
        """Multiply `vectors` by the inverse of VᵀV, where V excludes the removed column's row."""
        products = (removed_rows * vectors).sum(axis=2, keepdims=True)
        return vectors + removed_rows * products / null_space_weights[:, None, None]

    # Removing a linearly dependent column preserves the rank. Removing an independent one reduces it by 1.
    reduced_b = projected_b - removed_rows * b[:, :, None]
    same_rank_solutions = apply_downdated_inverse(apply_downdated_inverse(reduced_b) / eigenvalues)
    inverse_rows = removed_rows / eigenvalues
    removed_coefficients = (inverse_rows * projected_b).sum(axis=2, keepdims=True)
    inverse_diagonal = (inverse_rows * removed_rows).sum(axis=2, keepdims=True)
    lower_rank_solutions = projected_b / eigenvalues - inverse_rows * removed_coefficients / inverse_diagonal
    is_spanned = null_space_weights > MIN_NULL_SPACE_WEIGHT
    solutions = np.where(is_spanned[:, None, None], same_rank_solutions, lower_rank_solutions) @ V.T
    is_well_conditioned = ~is_spanned | (eigenvalues.min(initial=np.inf) * null_space_weights > min_retained)
    return solutions, is_rank_unambiguous & is_retained.any() & is_well_conditioned


def has_full_between_class_rank(
    products: np.ndarray, column_counts: np.ndarray | int, priors: np.ndarray, cutoff: float
) -> np.ndarray:
    """Return, for each fit, whether LDA's second truncation, of the between-class scatter, has no effect.

    `products` [fit, class, class] are the inner products of the class means under the inverse covariance.
    """
    class_count = products.shape[1]
    if class_count == 2:  # the between-class scatter has rank 1
        return (CUTOFF_SAFETY_FACTOR * cutoff < 1) & (products[:, 0, 0] > 0)
    sqrt_priors = np.sqrt(priors)
    eigenvalues = np.linalg.eigvalsh(products * sqrt_priors[..., None, :] * sqrt_priors[..., None])
    ranks = np.maximum(1, np.minimum(column_counts, class_count - 1))
    min_eigenvalues = eigenvalues[np.arange(len(eigenvalues)), -ranks]
    return min_eigenvalues > CUTOFF_SAFETY_FACTOR * cutoff * eigenvalues[:, -1]


def compute_class_projections(
    products: np.ndarray, priors: np.ndarray, cutoff: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the projections [fit, class, class] of LDA's second truncation, and a reliability mask."""
    sqrt_priors = np.sqrt(priors)
    eigenvalues, eigenvectors = np.linalg.eigh(products * sqrt_priors * sqrt_priors[:, None])
    max_eigenvalues = eigenvalues[:, -1:]
    thresholds = cutoff * max_eigenvalues
    margins = (LDA_CUTOFF_TOLERANCE * cutoff + LDA_CUTOFF_MARGIN) * max_eigenvalues
    V = eigenvectors * (eigenvalues > thresholds)[:, None]
    is_rank_unambiguous = (abs(eigenvalues - thresholds) > margins).all(axis=1)
    projections = V @ V.transpose(0, 2, 1) * sqrt_priors / sqrt_priors[:, None]
    return projections, is_rank_unambiguous & V.any(axis=(1, 2))

"""Orthogonal matching pursuit for many signals in one dictionary."""

import numpy as np

from subnyq._validation import Array
from subnyq.patches.jit import jit_kernel


@jit_kernel
def run_omp(
    products: Array, gram: Array, target_energy: Array, threshold: float, max_atom_count: int
) -> None:
    """Replace each row of `products`, a signal's inner products with each atom, by its code.

    Atoms have unit norm and the Gram matrix `gram`. Selection stops once the code explains
    `target_energy[signal]` of the squared norm, the next atom would explain `threshold`² or less,
    or the code has `max_atom_count` entries. The maximum dictionary size is 1024.
    """
    atom_count = len(gram)
    # Each chosen atom's orthogonalised component, as its inner product with every atom.
    directions = np.empty((max_atom_count, atom_count), np.float32)
    coefficients, chosen = np.empty(max_atom_count, np.float32), np.empty(max_atom_count, np.intp)
    for signal in range(len(products)):
        row, count, remaining = products[signal], 0, target_energy[signal]
        magnitudes = row.view(np.int32)  # the largest integer is found in vector registers
        while count < max_atom_count and remaining > 0:
            key = 0
            for atom in range(atom_count):
                key = max(key, (magnitudes[atom] & 0x7FFFFC00) | atom)
            best, direction = key & 0x3FF, directions[count]
            for atom in range(atom_count):
                direction[atom] = gram[best, atom]
            for earlier in range(count):
                overlap = directions[earlier, best]
                for atom in range(atom_count):
                    direction[atom] -= overlap * directions[earlier, atom]
            if not direction[best] > 1e-4:  # it lies in the span of those before it
                break
            scale = np.float32(1) / np.sqrt(direction[best])
            coefficient = row[best] * scale
            if not abs(coefficient) > threshold:
                break
            for atom in range(atom_count):
                direction[atom] *= scale
                row[atom] -= coefficient * direction[atom]
            coefficients[count], chosen[count] = coefficient, best
            count, remaining = count + 1, remaining - coefficient * coefficient
        for atom in range(atom_count):
            row[atom] = 0
        for k in range(count - 1, -1, -1):
            for later in range(k + 1, count):
                coefficients[k] -= directions[k, chosen[later]] * coefficients[later]
            coefficients[k] /= directions[k, chosen[k]]
            row[chosen[k]] = coefficients[k]

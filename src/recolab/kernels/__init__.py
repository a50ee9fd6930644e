"""Hot loops, compiled by numba, over bare arrays."""

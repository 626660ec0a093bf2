"""Kernel tests for changes and differences in distribution, on arrays whose rows are observations."""

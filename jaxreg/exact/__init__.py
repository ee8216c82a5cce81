"""Solvers that reach the minimiser. `solve` chooses among them."""

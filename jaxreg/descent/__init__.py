"""Gradient descent: the step, the rows that it sees, its rate and when it stops."""

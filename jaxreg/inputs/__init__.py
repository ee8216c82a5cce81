"""The door: checks the arguments of a job and encodes them for the solvers."""

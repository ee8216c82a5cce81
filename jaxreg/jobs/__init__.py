"""The public jobs. Each passes through the door, calls a solver and reports."""

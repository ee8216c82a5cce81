"""Where the rows live, the fold over them, and the statistics that it sums."""

"""Read saved output of other tools, and show ports with what looks wrong first."""

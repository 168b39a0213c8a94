"""How readings travel from an agent to its hub, once each and in order."""

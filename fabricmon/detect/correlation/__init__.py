"""The correlator: it groups findings into faults, and gives each port in a fault its role."""

"""`fabricmon demo`: the daemon on a simulated fabric."""

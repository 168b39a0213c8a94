"""How healthy a link is: its state, speed, errors, light, flaps and traffic, by one set of limits.

`limits`, `flaps` and `single_reading` import no NumPy, because `fabricmon check` must start fast.
"""

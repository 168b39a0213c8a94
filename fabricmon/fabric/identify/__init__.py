"""Step 1 of a reading: decide which device, ports and neighbours it is about."""

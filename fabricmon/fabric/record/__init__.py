"""Step 3 of a reading: record what it shows of devices and links, and tell the observer."""

"""Rules turn the state of a fabric into findings, which are then grouped into alerts."""

"""What is known of a fabric: its ports, counters, cabling and rails. Start at `ingest`."""

"""Take hosts, switches and racks out of service for good."""

"""Reports for people: in a terminal, and as one printable page."""

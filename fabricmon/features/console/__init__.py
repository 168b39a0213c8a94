"""The web page, and the API for alerts and for the live state of the fabrics."""

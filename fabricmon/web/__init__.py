"""The HTTP side: the API, `/metrics` and the web page."""

"""The routes for alerts, the live state and the files of the page."""

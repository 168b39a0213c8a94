"""One file for each service: its settings, and how it wants a notification.

To add a service, write its file here and add it to `NotifySettings` and its `receivers`.
"""

"""One file for each service: its settings, and how it wants a notification.

To add a service, write its file here and give `NotifySettings` a field for it.
"""

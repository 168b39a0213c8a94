"""Tell receivers of alerts.

`pipeline` decides what each receiver is told, `outbox` holds it until it is committed, and
`delivery` sends it in the form that a module of `notifiers` gives it.
"""

"""The history of a link, a device or a fabric, in equal steps of time, for charts."""

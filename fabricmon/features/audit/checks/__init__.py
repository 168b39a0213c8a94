"""The checks. To add one, write its `FabricCheck` here and make it a field of `AuditSettings`."""

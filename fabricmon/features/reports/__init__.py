"""Reports for auditors, made from the database alone, so that any hub answers for all."""

"""One folder for each feature, with its logic, settings, queries, routes and daemon component."""

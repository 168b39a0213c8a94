"""The live state of the fabrics, as the API shows it. It runs on the event loop, so is brief."""

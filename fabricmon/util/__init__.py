"""Small tools that know nothing of fabrics: files, names, time, text and the service manager."""

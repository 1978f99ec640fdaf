"""`deftstream console`: a web app over the archive and the registry."""

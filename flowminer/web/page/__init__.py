"""The web page and the replay report: one set of templates, with charts drawn on the server."""

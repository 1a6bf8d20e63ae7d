"""Questions to the history over HTTP: the page at /explore, and /api/v1/query."""

"""The HTTP server: the page, the API and the metrics."""

"""Where alerts and figures go: the feed, receivers, metrics and the page."""

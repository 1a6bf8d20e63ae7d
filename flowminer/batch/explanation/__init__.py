"""`explain`: why some flows paged at a time, or did not."""

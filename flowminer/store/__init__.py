"""The state folder: records, arrays, the history of incidents, and migrations."""

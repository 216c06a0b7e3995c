"""Lambda handlers: `api`, `trigger`, and `worker` for the discover and publish functions."""

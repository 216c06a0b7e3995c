"""fdk handlers: `api`, `trigger`, `wait`, and `worker` for the discover and publish functions."""

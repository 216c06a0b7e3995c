"""Cloud Run functions: `api`, `trigger`, and `worker` for the discover and publish functions."""

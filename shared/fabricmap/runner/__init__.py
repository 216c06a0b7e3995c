"""The pipeline in one process: workers, the schedule, watches and the HTTP server."""

"""What an operator asks for: rollback, pause, unpublish, doctor, and calls from `--remote`."""

"""Carries out what an operator asks: rollback, pause, unpublish, doctor, and `--remote` calls."""

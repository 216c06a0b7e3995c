"""Signing in to a Kubernetes cluster, and calling it."""

"""Access to outside systems: one small Protocol for each, with an adapter for each platform.

An SDK is imported only inside its adapter, and an adapter only when it is used.
"""

"""Ways to reach the world: one small Protocol each, and an adapter for each platform.

An SDK is imported only inside its adapter, and an adapter only when it is used.
"""

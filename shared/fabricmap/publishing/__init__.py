"""The publish step, which brings a scheduler in line with a graph, and its status."""

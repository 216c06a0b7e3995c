"""What operators ask and order: history, cables, placement, pictures, rollbacks."""

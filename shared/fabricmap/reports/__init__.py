"""What the store tells people: status, history, differences, placement and pictures."""

"""From one pair's local similarities to its coupling."""

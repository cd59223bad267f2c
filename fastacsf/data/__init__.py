"""What the other layers pass around: structures, collections of rows, and gradients."""

"""What the driver asks of a source of evidence, and the problem that it hands over."""

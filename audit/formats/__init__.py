"""Results as text, a module per format."""

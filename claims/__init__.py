"""What a cluster holds, and held."""

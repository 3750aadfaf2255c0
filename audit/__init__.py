"""What the objects of a cluster mean for who may touch its devices."""

"""Where objects come from: a live cluster, manifests or a dump."""

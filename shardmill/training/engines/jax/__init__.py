"""The JAX engine: one jitted step over a mesh of devices."""

"""From a name to a ready environment."""

"""An example plug-in: one compiled family, and one made from a Gymnasium env."""

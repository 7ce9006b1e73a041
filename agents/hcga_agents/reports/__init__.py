"""Pages and figures. Nothing here loads until something is drawn."""

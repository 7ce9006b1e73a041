"""From constraints and evidence to a certificate."""

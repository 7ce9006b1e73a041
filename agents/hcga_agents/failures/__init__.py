"""Searching for the episodes in which a policy fails. Nothing here enters a certificate."""

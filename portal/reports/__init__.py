"""Email reports and webhooks."""

"""Prices an agent's calls again, as if some fixes had been made."""

"""Other ways to consume the same events. Each runs as a script, and prints the seconds that its events took."""

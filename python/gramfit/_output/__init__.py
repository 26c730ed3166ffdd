"""Text, HTML and files."""

"""The commands, and their terminal, Markdown and JSON output."""

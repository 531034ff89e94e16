"""The static site: pages, downloads and feed, rendered from the history."""

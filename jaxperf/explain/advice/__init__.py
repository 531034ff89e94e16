"""Names the pitfalls in what a program did, and measures the rewrites that are mechanical."""

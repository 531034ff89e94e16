"""Measures the figures in docs/figures.md. Run each as `python -m scripts.NAME` from the checkout."""

"""Results for the terminal, as a page and as plots. Matplotlib draws every chart."""

"""Results for the terminal, as a page and as plots. A chart is data, which is drawn two ways."""

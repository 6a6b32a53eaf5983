"""Results as a page and as plots. Each chart is described once, as data, and drawn two ways."""

"""What components offer and receive. `opereg.plugin` gathers the names that authors need."""

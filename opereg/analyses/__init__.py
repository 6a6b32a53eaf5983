"""What a report can say beyond the value. Plugins add to these through a hook."""

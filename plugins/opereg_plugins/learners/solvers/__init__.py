"""The equations for q and the weights, solved over any class of functions."""

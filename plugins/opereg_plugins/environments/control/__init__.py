"""Control tasks in the style of DOPE (Fu et al. 2021), with linear policies at five stages."""

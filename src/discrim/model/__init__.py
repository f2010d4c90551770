"""From moments to Gaussians, from Gaussians to a rule, and from a rule to decisions."""

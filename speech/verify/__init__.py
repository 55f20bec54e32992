"""`doctor --verify`: whether a model's weights load, and do what the published ones do."""

"""Pretrained encoders: finding their weights, and exporting them once."""

"""Classifying what a camera sees."""

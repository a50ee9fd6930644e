"""Policies that choose slates. Like models, they work with integer indices instead of ids."""

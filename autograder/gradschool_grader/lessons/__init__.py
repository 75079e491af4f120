"""Lessons as files: reading notebooks, finding the masters, and generating what learners get."""

"""Grading one notebook: file, answers, rebuilt notebook, outcomes, marks, gradebook, feedback."""

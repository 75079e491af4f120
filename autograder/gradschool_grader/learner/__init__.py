"""A learner's own side of the course: the workspace, submitting and progress."""

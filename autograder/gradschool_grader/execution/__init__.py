"""Running untrusted cells under limits.

Three processes take part. A `Worker` in the grading process talks to a `supervisor`, which has
torch loaded and may be in a sandbox. For each notebook the supervisor forks a `kernel`, and
watches its time and memory. Only JSON passes between them.
"""

"""The checks and hints: one module for each lesson, named `lessonNN_slug`."""

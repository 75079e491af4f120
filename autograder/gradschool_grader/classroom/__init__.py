"""Running a class, on a standard nbgrader course."""

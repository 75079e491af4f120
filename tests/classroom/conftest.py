from classroom.classes import course

__all__ = ["course"]

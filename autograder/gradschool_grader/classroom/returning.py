"""Give a class its feedback."""

from collections.abc import Iterator

from nbgrader.api import Gradebook

from gradschool_grader.classroom import exchange
from gradschool_grader.classroom.course import Course
from gradschool_grader.classroom.marks import standings
from gradschool_grader.grading.feedback import write_feedback
from gradschool_grader.grading.records import SECRET
from gradschool_grader.lessons.catalog import Lesson


def return_feedback(course: Course, gradebook: Gradebook, lesson: Lesson) -> Iterator[str]:
    """Yields lines that say what was done."""
    pages = sent = 0
    for standing in standings(course, gradebook, lesson) if course.students_of(lesson) else ():
        student = standing.student.id
        if standing.status == "ungraded":
            yield f"{lesson.name}: {student}'s latest work is not graded yet, so it has no page."
        elif (result := course.records.stored(student, lesson)) is not None:
            page = write_feedback(course.records, gradebook, student, lesson, result)
            pages += 1
            # Only work that came through the exchange has an address there to go back to.
            if exchange.is_configured(course.config) and page.with_name(SECRET).exists():
                exchange.run("ReleaseFeedback", course.config, course.root, lesson.name, student)
                sent += 1
    if pages:
        through = f", {sent} sent through the exchange" if sent else ""
        yield f"{lesson.name}: {pages} pages in feedback/{through}."

import sys

from gradschool_grader.cli import main

sys.exit(main())

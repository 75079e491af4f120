"""`explain`: watch an unchanged program and name the line that caused each autograd fault.

`watcher`, `backward`, `seams` and `lines` observe the program and write what it did into a
`ledger`. The modules in `kinds` read the ledger and draft findings, which `session` reports.
"""

from gradschool.explainer.findings import Finding, Related, Report
from gradschool.explainer.magic import load_ipython_extension, register_if_running
from gradschool.explainer.session import explain

__all__ = ["Finding", "Related", "Report", "explain", "load_ipython_extension"]

register_if_running()

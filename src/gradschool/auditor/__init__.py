"""Test a custom `torch.autograd.Function`, and name the cause of each fault and its fix."""

from gradschool.auditor.examination import audit
from gradschool.auditor.report import AuditFinding, AuditReport

__all__ = ["AuditFinding", "AuditReport", "audit"]

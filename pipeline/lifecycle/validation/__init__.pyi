from .report import (
    ValidationReport as ValidationReport,
    latest_report as latest_report,
    write_report as write_report,
)
